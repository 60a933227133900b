// One case, prepared on one target. The thread's Watchdog is told whenever the target's code runs.
#pragma once

#include <functional>

#include "check/harness.hpp"
#include "kernels/runtime/target_call.hpp"
#include "kernels/runtime/watchdog.hpp"

namespace ulpfuzz {

class PreparedCall {
 public:
  PreparedCall(const Harness& harness, const Case& test_case, StreamContext& context);
  PreparedCall(const PreparedCall&) = delete;
  PreparedCall& operator=(const PreparedCall&) = delete;
  ~PreparedCall();

  const Placements& placements() const { return placements_; }
  const Contract& contract() const { return call_.contract(); }
  CallSource source() const { return call_.source(); }
  Index workspace_bytes() const { return call_.workspace_bytes(); }

  // Waits for the target's kernels, which it returns, and for the work that `then` queues after them.
  std::vector<Launch> run(
      const std::vector<std::byte*>& addresses, std::byte* workspace,
      const std::function<void()>& then = [] {});

 private:
  template <class Body>
  void in_target(Watchdog::Stage stage, Body body);

  Placements placements_;
  double cost_;
  bool takes_turns_;
  Queue& queue_;
  TargetCall call_;
};

}  // namespace ulpfuzz
