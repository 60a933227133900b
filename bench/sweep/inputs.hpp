// Which functions can be swept, and which bit patterns a sweep gives them.
#pragma once

#include "bench/results/sweep_results.hpp"
#include "check/harness.hpp"

namespace ulpfuzz::bench {

// Whether the op makes each element of its one output from one element of its one input.
bool is_unary(const Op& op);

// Those of the target's dtypes that are narrow enough to be swept.
std::vector<DType> sweepable_dtypes(const Harness& harness);

// Both ends are included, after they are rounded to the dtype.
struct InputRange {
  double low = 0;
  double high = 0;
};

// "LOW:HIGH", where an end that is left out is infinite. Throws InputError.
InputRange parse_input_range(std::string_view text);

struct SweepJob {
  DType dtype = DType::f32;
  std::optional<InputRange> range;  // with none, every bit pattern, NaN too
};

// Consecutive bit patterns.
struct PatternRun {
  Index first = 0;
  Index count = 0;
};

// In rising order. None is empty, and none crosses a multiple of `longest`.
std::vector<PatternRun> pattern_runs(const SweepJob& job, Index longest);

// A placeholder that names the sweep and marks it as skipped.
Sweep unmeasured_sweep(const Harness& harness, const SweepJob& job);

}  // namespace ulpfuzz::bench
