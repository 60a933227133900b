// What a benchmark asks of the process that runs its targets.
#pragma once

#include "bench/results/results.hpp"
#include "kernels/runtime/device.hpp"
#include "reference/judge/violation.hpp"

namespace ulpfuzz::bench {

// A series of calls, each timed on its own.
struct Burst {
  double seconds = 0;       // their median
  double wall_seconds = 0;  // per call, including the overhead between calls
  bool throttled = false;
  std::string arithmetic;  // the format in which the target multiplies, which names its ceiling
};

struct DeviceSurvey {
  double copy_bytes_per_second = 0;  // read and written
  Index cache_bytes = 0;
  std::string throttle_problem;  // why throttling cannot be seen; empty if it can
};

// The target crashed, hung or reported an error.
class TargetDown : public std::runtime_error {
 public:
  explicit TargetDown(const Violation& violation)
      : std::runtime_error(violation.summary), kind(violation.kind) {}

  Kind kind;
};

// Beside TargetDown, its members throw UnsupportedCase, MemoryExhausted and EnvironmentError.
class Timer {
 public:
  virtual ~Timer() = default;

  // The case's verdict, errors and kernels, in a row with no names.
  virtual Row inspect(const Case& test_case) = 0;

  // Times `calls` calls. The case is first prepared and warmed up if its `number` is new. If `calls` is 0,
  // the warm-up's timing is returned.
  virtual Burst time(Index number, const Case& test_case, Index calls, bool cold) = 0;

  // Releases the cases that were prepared.
  virtual void forget() = 0;

  virtual DeviceSurvey survey(DeviceKind kind) = 0;
};

// `values` must not be empty.
double median_of(std::vector<double> values);

// Runs targets in this process, so a target that crashes or hangs ends it or blocks it.
std::unique_ptr<Timer> make_local_timer();

}  // namespace ulpfuzz::bench
