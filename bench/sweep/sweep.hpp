// Runs a unary function on every input of a dtype, or of a range, and judges every result.
#pragma once

#include <functional>

#include "bench/sweep/inputs.hpp"
#include "check/residency.hpp"

namespace ulpfuzz::bench {

// A lane is a thread that runs the target on its share of the inputs, and judges them.
struct SweepLanes {
  int count = 1;  // the result does not depend on it

  // Called on each lane's thread first. What it returns lives as long as the lane.
  std::function<std::shared_ptr<void>(int lane)> on_start;

  // Called from one lane, with the share that is done.
  std::function<void(double)> on_progress;

  Screening screening;
};

// The harness's op must be unary. Throws the exceptions of kernels/runtime/status.hpp.
Sweep run_sweep(const Harness& harness, const SweepJob& job, const SweepLanes& lanes);

}  // namespace ulpfuzz::bench
