// Lets a worker see when a thread is in a target's code, so that a crash or a hang there can be blamed.
#pragma once

#include "core/case.hpp"

namespace ulpfuzz {

class Watch {
 public:
  enum class Stage { prepare, run };

  virtual ~Watch() = default;

  // The generator is about to ask a target whether it supports this case.
  virtual void consider(const Case& /*item*/) {}

  // `cost` is the case's modelled cost.
  virtual void enter_target(Stage /*stage*/, double /*cost*/) {}
  virtual void leave_target() {}

  // One that does nothing, unless another has been set. Null sets that one again.
  static Watch& on_this_thread();
  static void set_on_this_thread(Watch* watch);
};

}  // namespace ulpfuzz
