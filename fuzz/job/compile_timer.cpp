#include "fuzz/job/compile_timer.hpp"

#include <utility>

#include "core/clock.hpp"

namespace ulpfuzz {
namespace {

constexpr double kSlownessOfACompilingCall = 3;
constexpr double kSecondsBetweenTellings = 0.5;

}  // namespace

CompileTimer::CompileTimer(double least_seconds, std::function<void(double)> on_compiling)
    : least_seconds_(least_seconds), on_compiling_(std::move(on_compiling)) {
  set_on_this_thread(this);
}

void CompileTimer::enter_target(Stage stage, double cost) {
  inner_.enter_target(stage, cost);
  // Asking a target what it supports has no cost.
  times_this_call_ = stage != Stage::reference && cost > 0;
  if (times_this_call_) calls_.push_back({stage, 0});
  told_until_ = entered_ = monotonic_seconds();
}

void CompileTimer::leave_target() {
  if (std::exchange(times_this_call_, false)) calls_.back().seconds = monotonic_seconds() - entered_;
  inner_.leave_target();
}

void CompileTimer::postpone(double deadlines) {
  inner_.postpone(deadlines);
  const double now = monotonic_seconds();
  if (now - told_until_ >= kSecondsBetweenTellings) on_compiling_(now - told_until_.exchange(now));
}

CompileTime CompileTimer::measured() const {
  std::vector<double> runs;
  for (const auto& [stage, seconds] : calls_) {
    if (stage == Stage::run) runs.push_back(seconds);
  }
  const double usual = runs.size() > 1 ? runs[1] : 0;
  CompileTime time;
  bool has_run = false;
  for (const auto& [stage, seconds] : calls_) {
    const double expected = stage == Stage::run ? usual : 0;
    if (seconds > least_seconds_ + kSlownessOfACompilingCall * expected) time.total += seconds - expected;
    if (!has_run) time.first_run = time.total;
    has_run = has_run || stage == Stage::run;
  }
  return time;
}

}  // namespace ulpfuzz
