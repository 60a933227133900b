// What runs the ops' screens on a device.
#pragma once

#include "kernels/runtime/device.hpp"
#include "reference/judge/screen_rule.hpp"
#include "reference/op/screen_program.hpp"

namespace ulpfuzz {

// One tile's work. Its pointers are to the device's memory.
struct ScreenJob {
  const ScreenProgram& program;
  PlainCase inputs;
  ScreenPlan plan;
  const std::byte* constants;
  std::byte* tables;
  ScreenTally* tallies;  // by operand
  std::vector<ScreenOutput> outputs;
};

// Lanes share one.
class ScreenEngine {
 public:
  virtual ~ScreenEngine() = default;

  // Reads no tensor's data.
  virtual ScreenPlan plan(const ScreenProgram& program, const PlainCase& inputs) const = 0;

  // Adds to the job's tallies, in the queue's order.
  virtual void launch(const ScreenJob& job, Queue& queue) const = 0;

  // As measured. Many GPUs are 32 or 64 times slower in f64 than in f32.
  virtual double f64_operations_per_nanosecond() const = 0;
};

// The symbol by which the CUDA side hands over its engine. It throws if that cannot run on this GPU.
using ScreenEntry = const ScreenEngine* (*)();
constexpr const char* kScreenEntry = "ulpfuzz_cuda_screen";

}  // namespace ulpfuzz
