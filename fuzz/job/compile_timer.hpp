// Measures what a case spends on compiling, whichever library does it. A case is run at least twice, and only
// the first run can find its kernel missing, so a call that takes far longer than the second has compiled.
#pragma once

#include <atomic>
#include <functional>
#include <vector>

#include "kernels/runtime/target.hpp"
#include "kernels/runtime/watchdog.hpp"

namespace ulpfuzz {

struct CompileTime {
  double first_run = 0;  // with its preparation
  double total = 0;      // a row that is rerun alone has another shape, and may compile again

  // A busy machine delays second runs as much as first ones. This is what the same rule gives for the second.
  double by_chance = 0;
};

// While it lives it is this thread's Watchdog, and passes everything on to the one that it replaced.
class CompileTimer final : public Watchdog {
 public:
  // While the target itself says that it is compiling, `on_compiling` is given the seconds as they pass, on
  // any thread.
  CompileTimer(const Target& target, std::function<void(double)> on_compiling);
  CompileTimer(const CompileTimer&) = delete;
  CompileTimer& operator=(const CompileTimer&) = delete;
  ~CompileTimer() override { set_on_this_thread(&inner_); }

  CompileTime measured() const;

  void consider(const Case& test_case) override { inner_.consider(test_case); }
  void enter_call(Index call) override { inner_.enter_call(call); }
  void enter_target(Stage stage, double cost) override;
  void leave_target() override;
  void postpone(double deadlines) override;

 private:
  struct TimedCall {
    Stage stage;
    double chance_delay;  // the most that is not put down to compiling
    double seconds = 0;
    double told = 0;

    double delay_over(double usual) const;
  };

  Watchdog& inner_ = on_this_thread();
  const Target& target_;
  std::function<void(double)> on_compiling_;
  std::vector<TimedCall> calls_;
  bool times_this_call_ = false;
  double entered_ = 0;
  std::atomic<double> told_until_ = 0;
};

}  // namespace ulpfuzz
