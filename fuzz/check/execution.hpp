// One case, prepared on one target and placed in an arena, ready to be run any number of times.
#pragma once

#include "fuzz/check/subject.hpp"
#include "fuzz/check/watch.hpp"
#include "kernels/runtime/arena.hpp"
#include "kernels/runtime/target_call.hpp"

namespace ulpfuzz {

class Execution {
 public:
  Execution(const Subject& subject, const Case& item, Lane& lane, Arena& arena);
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;
  ~Execution();

  const Contract& contract() const { return call_.contract(); }
  CallSource source() const { return call_.source(); }
  Index workspace_bytes() const { return call_.workspace_bytes(); }

  // From the case's recipes, or from tensors of the same shapes and dtypes in any layout. Those must stay as
  // they are until the last run.
  void make_inputs();
  void take_inputs(const Tensors& given);

  // Returns the kernels that the target launched.
  std::vector<Launch> run(Poison poison, Arena::Result result);

 private:
  template <class Body>
  void in_target(Watch::Stage stage, Body body);
  void write_inputs();
  void generate_input(int index, const TensorView& input);

  const Case& item_;
  Placements placements_;
  double cost_;
  bool takes_turns_;
  DeviceKind device_;
  Queue& queue_;
  Arena& arena_;
  TargetCall call_;
  std::optional<Tensors> given_;
};

}  // namespace ulpfuzz
