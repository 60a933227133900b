// A screen engine that passes everything on to another, for a test to watch its launches.
#pragma once

#include "check/screen/screen_engine.hpp"

namespace ulpfuzz::test {

class WrappedEngine : public ScreenEngine {
 public:
  explicit WrappedEngine(const ScreenEngine& engine) : engine_(engine) {}

  ScreenPlan plan(const ScreenProgram& program, const PlainCase& inputs) const override {
    return engine_.plan(program, inputs);
  }
  void launch(const ScreenJob& job, Queue& queue) const override { engine_.launch(job, queue); }
  double f64_operations_per_nanosecond() const override { return engine_.f64_operations_per_nanosecond(); }

 private:
  const ScreenEngine& engine_;
};

}  // namespace ulpfuzz::test
