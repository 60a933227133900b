// A case, prepared on its target with its inputs on the device, so that nothing but the call is left to time.
#pragma once

#include "check/harness.hpp"
#include "kernels/runtime/stopwatch.hpp"
#include "kernels/runtime/target_call.hpp"

namespace ulpfuzz::bench {

class CallClock {
 public:
  CallClock(DeviceKind kind, Queue& queue) : queue_(queue), stopwatch_(make_stopwatch(kind, queue)) {}

  Stopwatch& stopwatch() { return *stopwatch_; }

  // The seconds of the work that `queue_work` queues. With `cold`, the L2 cache is overwritten first.
  template <class Work>
  double time(bool cold, Work queue_work) {
    if (cold) flush_cache();
    stopwatch_->start();
    queue_work();
    return stopwatch_->stop();
  }

 private:
  void flush_cache();

  Queue& queue_;
  std::unique_ptr<Stopwatch> stopwatch_;
  Memory filler_;
};

// Failures are the exceptions of kernels/runtime/status.hpp.
class TimedCall {
 public:
  TimedCall(const Harness& harness, Case test_case, StreamContext& context);

  const Case& test_case() const { return case_; }
  const Contract& contract() const { return call_.contract(); }

  // The seconds of one call. Operands that it updates in place get their first values back beforehand.
  double time(CallClock& clock, bool cold);

 private:
  struct Reset {
    std::byte* operand;
    const std::byte* first_values;
    Index bytes;
  };

  std::byte* allocate(Index bytes);
  // `on_host` is empty unless the operand's values are already made.
  std::byte* place(const Placement& placement, const Operand& operand, std::vector<std::byte> on_host);

  Case case_;
  double cost_;
  Queue& queue_;
  std::vector<Memory> memory_;
  std::vector<std::byte*> addresses_;
  std::vector<Reset> resets_;
  std::byte* workspace_ = nullptr;
  TargetCall call_;
};

}  // namespace ulpfuzz::bench
