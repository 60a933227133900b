// Measures a list of jobs: first their accuracy, and then the time of those that are right.
#pragma once

#include <functional>

#include "bench/timing/jobs.hpp"
#include "bench/timing/timer.hpp"

namespace ulpfuzz::bench {

constexpr Index kMostCallsInRepetition = 1'000'000;

struct RunSettings {
  Index repetitions = 9;       // the fewest that compare.py's test accepts without a warning
  double min_seconds = 0.002;  // of one repetition, on the wall clock
  std::optional<Index> calls;  // in one repetition, however long they take
  bool cold = true;
};

// What a run is about to do.
struct RunStep {
  Index done;               // jobs
  std::string_view action;  // "judging" or "timing"
  std::string_view row;
};
using OnRunStep = std::function<void(const RunStep&)>;

// `results` gets a row for each job at the start, so it is complete even if an exception ends the run.
void run_jobs(const std::vector<Job>& jobs, const RunSettings& settings, Timer& timer, Results& results,
              const OnRunStep& on_step);

}  // namespace ulpfuzz::bench
