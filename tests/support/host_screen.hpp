#pragma once

#include "check/screen/screen_engine.hpp"

namespace ulpfuzz::test {

// Runs the ops' screens in plain loops, so that all but the CUDA kernels is tested with no GPU.
class HostScreen : public ScreenEngine {
 public:
  ScreenPlan plan(const ScreenProgram& program, const PlainCase& inputs) const override;
  void launch(const ScreenJob& job, Queue& queue) const override;
  double f64_operations_per_nanosecond() const override { return 1e4; }
};

}  // namespace ulpfuzz::test
