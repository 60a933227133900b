#include "bench/timing/runner.hpp"

#include <cmath>

#include "bench/timing/google_benchmark.hpp"
#include "bench/timing/inspection.hpp"
#include "bench/timing/roofline.hpp"
#include "kernels/runtime/status.hpp"

namespace ulpfuzz::bench {
namespace {

// The jobs of a group are on the device together, and their repetitions are interleaved, so that a row's
// noise includes what drifts over a second or so.
constexpr Index kMostJobsInGroup = 32;
constexpr Index kMostBytesInGroup = Index{2} << 30;
constexpr double kMostCostInGroup = 5e9;  // modelled nanoseconds; Ctrl-C loses the current group

constexpr double kClockStep = 1e-9;  // the least time that a call is taken to last

// The state of one job while it is measured.
struct Trial {
  Index number;
  const Job& job;
  const Harness& harness;
  Work work;
  Row row;
  std::string arithmetic;
  Timing timing;
  Index throttled_repetitions = 0;

  bool is_alive() const { return row.status == RowStatus::ok; }

  // A failure ends this job, and no other.
  template <class Step>
  void attempt(Step step) {
    const auto end = [&](RowStatus status, std::string reason) {
      row.status = status;
      row.reason = std::move(reason);
      row.errors.reset();
    };
    if (!is_alive()) return;
    try {
      step();
    } catch (const TargetDown& down) {
      add_violation({down.kind, Severity::defect, "", down.what()}, row);
    } catch (const UnsupportedCase& error) {
      end(RowStatus::unsupported, error.what());
    } catch (const MemoryExhausted& error) {
      end(RowStatus::skipped, std::string("out of memory: ") + error.what());
    } catch (const EnvironmentError& error) {
      end(RowStatus::skipped, error.what());
    }
  }
};

// The standard deviation over the median. It is estimated from the median absolute deviation, which one
// disturbed repetition cannot move.
double relative_noise(const std::vector<double>& times) {
  constexpr double kDeviationsPerMedianDeviation = 1.4826;  // in a normal distribution
  const double median = median_of(times);
  std::vector<double> distances;
  for (const double time : times) distances.push_back(std::fabs(time - median));
  return kDeviationsPerMedianDeviation * median_of(distances) / median;
}

class Runner {
 public:
  Runner(const RunSettings& settings, Timer& timer, Results& results, const OnRunStep& on_step)
      : settings_(settings), timer_(timer), results_(results), on_step_(on_step), roofline_(timer, results) {}

  // The device idles while the host judges, so all the judging comes first.
  void run(std::vector<Trial>& group) {
    done_ = group.front().number;
    for (Trial& trial : group) {
      on_step_({done_, "judging", trial.row.name});
      trial.attempt([&] { trial.row = named_for(trial.job, timer_.inspect(trial.job.test_case)); });
      if (!trial.is_alive()) results_.rows[trial.number] = trial.row;  // an interrupt must not hide a defect
    }
    std::vector<Timed> benchmarks;
    for (Trial& trial : group) trial.attempt([&] { benchmarks.push_back(warm_up(trial)); });
    GoogleReport report = run_repetitions(benchmarks, settings_.repetitions);
    if (results_.google_context.empty()) results_.google_context = report.context;
    for (Trial& trial : group) {
      // Google Benchmark's tools cannot mark a row as wrong, so they get only the correct ones.
      if (trial.is_alive()) finish(trial, report.runs.at(trial.row.name));
      results_.rows[trial.number] = trial.row;
    }
    timer_.forget();
  }

 private:
  Burst time_calls(const Trial& trial, Index calls) {
    on_step_({done_, "timing", trial.row.name});
    return timer_.time(trial.number, trial.job.test_case, calls, settings_.cold);
  }

  Timed warm_up(Trial& trial) {
    const Burst burst = time_calls(trial, 0);
    trial.arithmetic = burst.arithmetic;
    roofline_.prepare(trial.harness.target().device, trial.arithmetic, trial.work);
    const double wanted = std::ceil(settings_.min_seconds / std::max(burst.wall_seconds, kClockStep));
    trial.timing.iterations =
        settings_.calls.value_or(static_cast<Index>(std::clamp<double>(wanted, 1, kMostCallsInRepetition)));
    return {trial.row.name,        trial.number,     trial.timing.iterations,
            trial.work.operations, trial.work.bytes, [this, &trial] { return repeat(trial); }};
  }

  double repeat(Trial& trial) {
    double seconds = kClockStep;
    trial.attempt([&] {
      const Burst burst = time_calls(trial, trial.timing.iterations);
      seconds = std::max(burst.seconds, kClockStep);
      trial.timing.repetitions.push_back(seconds);
      trial.throttled_repetitions += burst.throttled ? 1 : 0;
    });
    return seconds;
  }

  void finish(Trial& trial, const std::vector<std::string>& google_runs) {
    Timing& timing = trial.row.timing.emplace(trial.timing);
    timing.seconds = median_of(timing.repetitions);
    timing.noise = relative_noise(timing.repetitions);
    timing.throttled = 2 * trial.throttled_repetitions >= std::ssize(timing.repetitions);
    trial.row.throughput =
        roofline_.throughput(trial.harness.target().device, trial.arithmetic, trial.work, timing.seconds);
    results_.google_runs.insert(results_.google_runs.end(), google_runs.begin(), google_runs.end());
  }

  const RunSettings& settings_;
  Timer& timer_;
  Results& results_;
  const OnRunStep& on_step_;
  Roofline roofline_;
  Index done_ = 0;
};

std::vector<Trial> next_group(const std::vector<Job>& jobs, Index first, const RunSettings& settings) {
  std::vector<Trial> group;
  Index bytes = 0;
  double cost = 0;
  for (Index number = first; number < std::min<Index>(std::ssize(jobs), first + kMostJobsInGroup); ++number) {
    const Job& job = jobs[number];
    const Harness& harness = harness_for(job.test_case.target);
    bytes += Arena::image_bytes(harness.placements(job.test_case));
    const Index room = std::min(kMostBytesInGroup, device(harness.target().device).info().memory / 8);
    cost +=
        harness.cost(job.test_case) + 1e9 * settings.min_seconds * static_cast<double>(settings.repetitions);
    if ((bytes > room || cost > kMostCostInGroup) && !group.empty()) break;
    group.push_back({number, job, harness, work_of(harness, job.test_case), named_for(job, {})});
  }
  return group;
}

}  // namespace

void run_jobs(const std::vector<Job>& jobs, const RunSettings& settings, Timer& timer, Results& results,
              const OnRunStep& on_step) {
  for (const Job& job : jobs) results.rows.push_back(unmeasured_row(job));
  results.environment.facts.push_back({"cache", settings.cold ? "cold" : "warm"});
  Runner runner(settings, timer, results, on_step);
  for (Index first = 0; first < std::ssize(jobs);) {
    std::vector<Trial> group = next_group(jobs, first, settings);
    runner.run(group);
    first += std::ssize(group);
  }
}

}  // namespace ulpfuzz::bench
