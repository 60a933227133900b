#include "bench/timing/google_benchmark.hpp"

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "core/json.hpp"
#include "core/names.hpp"

namespace ulpfuzz::bench {
namespace {

// Google Benchmark keeps its flags and benchmarks in globals. Every flag that matters is set here, or a
// BENCHMARK_* environment variable could change it.
class GoogleSession {
 public:
  GoogleSession(bool only_lists, Index repetitions) {
    std::vector<std::string> flags{fmt::format("--benchmark_list_tests={}", only_lists),
                                   fmt::format("--benchmark_repetitions={}", repetitions),
                                   "--benchmark_enable_random_interleaving=true",
                                   "--benchmark_min_warmup_time=0",
                                   "--benchmark_report_aggregates_only=false",
                                   "--benchmark_display_aggregates_only=false",
                                   "--benchmark_out="};
    static char program[] = "ulpfuzz";  // it keeps the pointer
    std::vector<char*> arguments{program};
    for (std::string& flag : flags) arguments.push_back(flag.data());
    auto count = static_cast<int>(arguments.size());
    arguments.push_back(nullptr);
    benchmark::Initialize(&count, arguments.data());
  }
  GoogleSession(const GoogleSession&) = delete;
  GoogleSession& operator=(const GoogleSession&) = delete;
  ~GoogleSession() { benchmark::ClearRegisteredBenchmarks(); }

  void run(benchmark::BenchmarkReporter& reporter, const std::string& filter) {
    reporter.SetOutputStream(&output);
    reporter.SetErrorStream(&errors);
    benchmark::RunSpecifiedBenchmarks(&reporter, filter);
  }

  std::ostringstream output;
  std::ostringstream errors;
};

// Names carry no count of iterations, which differs from run to run, so that compare.py can match them. The
// CPU time is replaced by the real time, because this process only waits for the worker.
class RowReporter final : public benchmark::JSONReporter {
 public:
  explicit RowReporter(const std::vector<Timed>& benchmarks) : benchmarks_(benchmarks) {}

  void ReportRuns(const std::vector<Run>& given) override {
    std::vector<Run> runs = given;
    for (Run& run : runs) {
      const Timed& timed = benchmarks_.at(static_cast<std::size_t>(run.family_index));
      run.run_name = {};
      run.run_name.function_name = timed.name;
      run.family_index = timed.number;
      run.cpu_accumulated_time = run.real_accumulated_time;
    }
    JSONReporter::ReportRuns(runs);
  }

 private:
  const std::vector<Timed>& benchmarks_;
};

void report_repetition(benchmark::State& state, const Timed& timed, std::exception_ptr& failure) {
  double seconds = 1;
  try {
    if (!failure) seconds = timed.repeat();
  } catch (...) {
    failure = std::current_exception();
  }
  while (state.KeepRunning()) state.SetIterationTime(seconds);
  state.counters["flops_per_second"] = timed.operations / seconds;
  state.counters["bytes_per_second"] = timed.bytes / seconds;
}

}  // namespace

std::vector<std::string> names_matching(const std::vector<std::string>& names, const std::string& filter) {
  GoogleSession session(true, 1);
  for (const std::string& name : names) benchmark::RegisterBenchmark(name.c_str(), [](benchmark::State&) {});
  benchmark::ConsoleReporter reporter;
  session.run(reporter, filter.empty() ? "." : filter);
  if (session.errors.str().starts_with("Could not compile"))
    throw InputError(quoted_text(filter) + " is not a regular expression");
  std::vector<std::string> matching;
  std::istringstream lines(session.output.str());
  for (std::string line; std::getline(lines, line);) matching.push_back(line);
  return matching;
}

GoogleReport run_repetitions(const std::vector<Timed>& benchmarks, Index repetitions) {
  if (benchmarks.empty()) return {};
  GoogleSession session(false, repetitions);
  std::exception_ptr failure;
  for (const Timed& timed : benchmarks) {
    benchmark::RegisterBenchmark(timed.name.c_str(),
                                 [&](benchmark::State& state) { report_repetition(state, timed, failure); })
        ->UseManualTime()
        ->Iterations(timed.iterations)
        ->Unit(benchmark::kMicrosecond);
  }
  RowReporter reporter(benchmarks);
  session.run(reporter, ".");
  if (failure) std::rethrow_exception(failure);

  const Json json = parse_json(session.output.str());  // it may hold a bare NaN
  GoogleReport report{compact_text(json.at("context"))};
  for (const Json& run : json.at("benchmarks")) report.runs[run.at("run_name")].push_back(compact_text(run));
  return report;
}

}  // namespace ulpfuzz::bench
