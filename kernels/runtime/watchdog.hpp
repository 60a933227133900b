// Lets a worker see when a thread is in a target's code, so that a crash or a hang there can be blamed.
#pragma once

#include "core/case.hpp"
#include "kernels/runtime/guard_page.hpp"

namespace ulpfuzz {

class Watchdog {
 public:
  enum class Stage { prepare, run, reference };  // the last is that of a user's op

  virtual ~Watchdog() = default;

  // The generator is about to ask a target whether it supports this case.
  virtual void consider(const Case& /*test_case*/) {}

  // A pipeline has reached this call, counting from 1. Zero means that it is in none of its calls.
  virtual void enter_call(Index /*call*/) {}

  // The next call, and only that, has its operands beside such a page.
  virtual void note_guard_page(GuardPage /*page*/) {}

  // `cost` is the case's modelled cost.
  virtual void enter_target(Stage /*stage*/, double /*cost*/) {}
  virtual void leave_target() {}

  // The target is compiling, so its call gets this many deadlines of extra time. Any thread may call this.
  virtual void postpone(double /*deadlines*/) {}

  // By default a thread has a watchdog that does nothing. Setting null restores that one.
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

  // Leaves the thread on record as inside the target, so that a device fault is blamed on it.
  void stay() { watchdog_ = nullptr; }

 private:
  Watchdog* watchdog_ = &Watchdog::on_this_thread();
};

}  // namespace ulpfuzz
