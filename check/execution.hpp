// One case, prepared on one target and placed in an arena, ready to be run any number of times.
#pragma once

#include "check/prepared_call.hpp"
#include "kernels/runtime/arena.hpp"

namespace ulpfuzz {

class Execution {
 public:
  Execution(const Harness& harness, const Case& test_case, StreamContext& context, Arena& arena);

  const Contract& contract() const { return call_.contract(); }
  CallSource source() const { return call_.source(); }
  Index workspace_bytes() const { return call_.workspace_bytes(); }

  // From the case's recipes, or from tensors of the same shapes and dtypes in any layout. Those must stay as
  // they are until the last run.
  void make_inputs();
  void take_inputs(const Tensors& given);

  // Returns the kernels that the target launched.
  std::vector<Launch> run(Poison poison, RunResult result);

 private:
  void write_inputs();
  void generate_input(int index, const TensorView& input);

  const Case& case_;
  DeviceKind device_;
  Queue& queue_;
  Arena& arena_;
  PreparedCall call_;
  std::optional<Tensors> given_;
};

}  // namespace ulpfuzz
