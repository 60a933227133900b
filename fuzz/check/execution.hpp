// One case, prepared on one target and placed in an arena, ready to be run any number of times.
#pragma once

#include "fuzz/check/subject.hpp"
#include "kernels/runtime/arena.hpp"
#include "kernels/runtime/target_call.hpp"

namespace ulpfuzz {

// Told when control passes to the target, with the modelled cost of the case, and when it comes back.
class Watch {
 public:
  enum class Stage { prepare, run };

  virtual ~Watch() = default;
  virtual void enter_target(Stage /*stage*/, double /*cost*/) {}
  virtual void leave_target() {}
};

class Execution {
 public:
  Execution(const Subject& subject, const Case& item, Lane& lane, Arena& arena, Watch& watch);

  const Contract& contract() const { return call_.contract(); }
  CallSource source() const { return call_.source(); }
  Index workspace_bytes() const { return call_.workspace_bytes(); }

  // From the case's recipes. A caller may instead write into the arena's inputs itself.
  void make_inputs();

  // Returns the kernels that the target launched.
  std::vector<Launch> run(Poison poison, Arena::Result result);

 private:
  template <class Body>
  void in_target(Watch::Stage stage, Body body);

  const Case& item_;
  Placements placements_;
  double cost_;
  Queue& queue_;
  Arena& arena_;
  Watch& watch_;
  TargetCall call_;
};

}  // namespace ulpfuzz
