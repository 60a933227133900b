#include "fuzz/job/compile_timer.hpp"

#include <utility>

#include "core/clock.hpp"

namespace ulpfuzz {
namespace {

constexpr double kSlownessOfACompilingCall = 3;
constexpr double kSecondsBetweenTellings = 0.5;

// A native library often loads a kernel under a lock that other lanes wait for. On the CPU, a large first run
// may be slow to get its memory.
double chance_delay(const Target& target, double cost) {
  constexpr double kInPython = 0.02;
  constexpr double kInNativeCode = 0.25;
  constexpr double kTimesTheModelOnACpu = 3;
  return (target.worker_kind == WorkerKind::python ? kInPython : kInNativeCode) +
         (target.device == DeviceKind::cpu ? kTimesTheModelOnACpu * cost * 1e-9 : 0);
}

}  // namespace

CompileTimer::CompileTimer(const Target& target, std::function<void(double)> on_compiling)
    : target_(target), on_compiling_(std::move(on_compiling)) {
  set_on_this_thread(this);
}

void CompileTimer::enter_target(Stage stage, double cost) {
  inner_.enter_target(stage, cost);
  // Asking a target what it supports has no cost.
  times_this_call_ = stage != Stage::reference && cost > 0;
  if (times_this_call_) calls_.push_back({stage, chance_delay(target_, cost)});
  told_until_ = entered_ = monotonic_seconds();
}

void CompileTimer::leave_target() {
  if (std::exchange(times_this_call_, false)) {
    calls_.back().seconds = monotonic_seconds() - entered_;
    calls_.back().told = told_until_ - entered_;
  }
  inner_.leave_target();
}

void CompileTimer::postpone(double deadlines) {
  inner_.postpone(deadlines);
  const double now = monotonic_seconds();
  if (now - told_until_ >= kSecondsBetweenTellings) on_compiling_(now - told_until_.exchange(now));
}

double CompileTimer::TimedCall::delay_over(double usual) const {
  return seconds > chance_delay + kSlownessOfACompilingCall * usual ? seconds - usual : 0;
}

CompileTime CompileTimer::measured() const {
  std::vector<const TimedCall*> runs;
  for (const TimedCall& call : calls_) {
    if (call.stage == Stage::run) runs.push_back(&call);
  }
  const double usual = runs.size() > 1 ? runs[1]->seconds : 0;
  CompileTime time{.by_chance = runs.size() > 1 ? runs[1]->delay_over(runs[0]->seconds) : 0};
  for (const TimedCall& call : calls_) {
    time.total += std::max(call.told, call.delay_over(call.stage == Stage::run ? usual : 0));
    if (runs.empty() || &call <= runs.front()) time.first_run = time.total;
  }
  return time;
}

}  // namespace ulpfuzz
