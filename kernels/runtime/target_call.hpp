// One case on one target, across the plug-in ABI. Failures are the exceptions of status.hpp.
#pragma once

#include <optional>

#include "core/contract.hpp"
#include "kernels/runtime/placement.hpp"
#include "kernels/runtime/stream_context.hpp"

namespace ulpfuzz {

struct CallSource {
  std::string definitions;
  std::string statement;
  std::string flags;
};

// The target and the case must outlive it.
class TargetCall {
 public:
  TargetCall(const Target& target, const Case& test_case, const Placements& placements);
  TargetCall(const TargetCall&) = delete;
  TargetCall& operator=(const TargetCall&) = delete;
  ~TargetCall() { release(); }

  // Why the target will not take the case, as far as it can tell without a device.
  std::optional<std::string> refusal() const;

  void prepare(StreamContext& context);
  const Contract& contract() const { return contract_; }
  Index workspace_bytes() const { return workspace_bytes_; }

  // One address for each operand, on the target's device.
  void run(const std::vector<std::byte*>& addresses, std::byte* workspace);

  // The contract's algorithm becomes the one that ran, if the target's kernels show that.
  void learn_from(const std::vector<Launch>& launches);

  CallSource source() const;

  void release();

 private:
  const Target& target_;
  std::vector<ulpfuzz_tensor> tensors_;
  std::vector<const ulpfuzz_tensor*> tensor_list_;
  std::vector<ulpfuzz_setting> settings_;
  ulpfuzz_call call_{};
  std::optional<void*> plan_;
  Contract contract_;
  Index workspace_bytes_ = 0;
};

}  // namespace ulpfuzz
