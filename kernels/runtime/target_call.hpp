// One case on one target, across the plug-in ABI. Failures are the exceptions of status.hpp.
#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "core/contract.hpp"
#include "kernels/runtime/placement.hpp"
#include "kernels/runtime/stream_context.hpp"
#include "kernels/runtime/watchdog.hpp"

namespace ulpfuzz {

struct CallSource {
  std::string definitions;
  std::string statement;
  std::string flags;
};

// Held for each call of a target that has ULPFUZZ_ONE_AT_A_TIME, and by other work that must not overlap
// those.
std::mutex& one_at_a_time();

// The target and the case must outlive it. The thread's Watchdog is told whenever the target's code runs.
class TargetCall {
 public:
  // `cost`, in modelled nanoseconds, lengthens the deadlines.
  TargetCall(const Target& target, const Case& test_case, Placements placements, double cost = 0);
  TargetCall(const TargetCall&) = delete;
  TargetCall& operator=(const TargetCall&) = delete;
  ~TargetCall();

  // Why the target will not take the case, as far as it can tell without a device.
  std::optional<std::string> refusal() const;

  void prepare(StreamContext& context);
  const Placements& placements() const { return placements_; }
  const Contract& contract() const { return contract_; }
  Index workspace_bytes() const { return workspace_bytes_; }
  CallSource source() const;

  // Takes one address for each operand, on the target's device. Waits for the target's kernels, which it
  // returns, and for the work that `then` queues after them.
  std::vector<Launch> run(
      const std::vector<std::byte*>& addresses, std::byte* workspace, std::byte in_shared_memory,
      const std::function<void()>& then = [] {});

  // Only queues the call, for a caller that times it and tells the Watchdog itself.
  void launch(const std::vector<std::byte*>& addresses, std::byte* workspace);

 private:
  void in_target(Watchdog::Stage stage, const std::function<void()>& body);

  const Target& target_;
  Placements placements_;
  double cost_;
  Queue* queue_ = nullptr;
  std::vector<ulpfuzz_tensor> tensors_;
  std::vector<const ulpfuzz_tensor*> tensor_list_;
  RealAxes axes_;
  std::vector<ulpfuzz_setting> settings_;
  ulpfuzz_call call_{};
  std::optional<void*> plan_;
  Contract contract_;
  Index workspace_bytes_ = 0;
};

}  // namespace ulpfuzz
