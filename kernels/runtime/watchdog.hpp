// Lets a worker see when a thread is in a target's code, so that a crash or a hang there can be blamed.
#pragma once

#include "core/case.hpp"

namespace ulpfuzz {

class Watchdog {
 public:
  enum class Stage { prepare, run, reference };  // the last is that of a user's op

  virtual ~Watchdog() = default;

  // The generator is about to ask a target whether it supports this case.
  virtual void consider(const Case& /*item*/) {}

  // A pipeline has come to this one of its calls, which count from 1; or to none that can be named, with 0.
  virtual void enter_call(Index /*call*/) {}

  // `cost` is the case's modelled cost.
  virtual void enter_target(Stage /*stage*/, double /*cost*/) {}
  virtual void leave_target() {}

  // The target is seen to be compiling, so its call is not due for so many deadlines yet. Any thread may say
  // so.
  virtual void postpone(double /*deadlines*/) {}

  // One that does nothing, unless another has been set. Null sets that one again.
  static Watchdog& on_this_thread();
  static void set_on_this_thread(Watchdog* watchdog);
};

// This thread is in a target's code for as long as the object lives.
class InTarget {
 public:
  InTarget(Watchdog::Stage stage, double cost) { watchdog_->enter_target(stage, cost); }
  InTarget(const InTarget&) = delete;
  InTarget& operator=(const InTarget&) = delete;
  ~InTarget() {
    if (watchdog_ != nullptr) watchdog_->leave_target();
  }

  // After a fault of the device, the lane must stay on record as it was.
  void stay() { watchdog_ = nullptr; }

 private:
  Watchdog* watchdog_ = &Watchdog::on_this_thread();
};

}  // namespace ulpfuzz
