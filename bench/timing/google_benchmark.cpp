#include "bench/timing/google_benchmark.hpp"

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "core/json.hpp"

namespace ulpfuzz::bench {
namespace {

// Google Benchmark keeps its flags and benchmarks in globals. Every flag that matters is set here, or a
// BENCHMARK_* environment variable could change it.
void set_google_flags(Index repetitions) {
  std::vector<std::string> flags{fmt::format("--benchmark_repetitions={}", repetitions),
                                 "--benchmark_list_tests=false",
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

GoogleReport run_repetitions(const std::vector<Timed>& benchmarks, Index repetitions) {
  if (benchmarks.empty()) return {};
  set_google_flags(repetitions);
  std::exception_ptr failure;
  for (const Timed& timed : benchmarks) {
    benchmark::RegisterBenchmark(timed.name.c_str(),
                                 [&](benchmark::State& state) { report_repetition(state, timed, failure); })
        ->UseManualTime()
        ->Iterations(timed.iterations)
        ->Unit(benchmark::kMicrosecond);
  }
  RowReporter reporter(benchmarks);
  std::ostringstream output;
  std::ostringstream warnings;
  reporter.SetOutputStream(&output);
  reporter.SetErrorStream(&warnings);
  benchmark::RunSpecifiedBenchmarks(&reporter, ".");
  benchmark::ClearRegisteredBenchmarks();
  if (failure) std::rethrow_exception(failure);

  const Json json = parse_json(output.str());  // it may hold a bare NaN
  GoogleReport report{compact_text(json.at("context"))};
  for (const Json& run : json.at("benchmarks")) report.runs[run.at("run_name")].push_back(compact_text(run));
  return report;
}

}  // namespace ulpfuzz::bench
