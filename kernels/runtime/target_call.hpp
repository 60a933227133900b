// One case on one target, across the plug-in ABI. Failures are the exceptions of status.hpp.
#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "core/contract.hpp"
#include "kernels/runtime/placement.hpp"
#include "kernels/runtime/slots.hpp"
#include "kernels/runtime/stream_context.hpp"
#include "kernels/runtime/watchdog.hpp"

namespace ulpfuzz {

struct CallSource {
  std::string definitions;
  std::string statement;
  std::string flags;
};

// One that no operand shows afterwards.
struct MemoryFault {
  const char* symptom;
  std::string summary;
};

constexpr const char* kSideStreamSymptom = "side-stream";
constexpr const char* kOwnArraySymptom = "own-array";

// Held for each call of a target that has ULPFUZZ_ONE_AT_A_TIME, and by other work that must not overlap
// those.
std::mutex& one_at_a_time();

// That of this thread's latest run, for a target that allocates outputs of its own.
std::byte output_poison();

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

  struct Queued {
    std::vector<Launch> launches;
    std::optional<MemoryFault> fault;
  };

  // Takes one address for each operand, on the target's device. Waits for the target's kernels, and for the
  // work that `then` queues after them.
  Queued run(
      const std::vector<std::byte*>& addresses, std::byte* workspace, Poison poison,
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
