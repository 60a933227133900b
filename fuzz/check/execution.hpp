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

  // From the case's recipes, or from tensors of the same shapes and dtypes in any layout.
  void make_inputs();
  void take_inputs(const Tensors& given);

  // Returns the kernels that the target launched.
  std::vector<Launch> run(Poison poison, Arena::Result result);

 private:
  template <class Body>
  void in_target(Watch::Stage stage, Body body);

  const Case& item_;
  Placements placements_;
  double cost_;
  bool takes_turns_;
  Queue& queue_;
  Arena& arena_;
  TargetCall call_;
};

}  // namespace ulpfuzz
