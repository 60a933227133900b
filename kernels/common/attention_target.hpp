// What our own attention targets have in common.
#pragma once

#include "kernels/common/attention_rules_call.hpp"
#include "kernels/common/kernel_group.hpp"

namespace ulpfuzz::api {

// The mask's kind, and then the attributes that the operands' shapes do not show.
inline Arguments attention_arguments(const Call& call) {
  const std::int32_t mask = call.dtype("attn_mask");
  const MaskKind kind = mask == ULPFUZZ_BOOL  ? kMaskOfBools
                        : mask == ULPFUZZ_F32 ? kMaskOfFloats
                                              : kMaskLikeQuery;
  Arguments arguments{op_arguments(call).operands, {static_cast<double>(kind)}};
  for (const char* name : {"is_causal", "scale", "window_left", "window_right", "bottom_right", "soft_cap"})
    arguments.numbers.push_back(call.attribute(name));
  return arguments;
}

// Completes a kernel whose `dtypes` are those of its queries. It takes every feature, and a mask in that
// dtype, as bool or in f32.
inline OwnKernel attention_kernel(OwnKernel kernel) {
  const bool backward = kernel.name.ends_with("_backward");
  const std::vector<std::string> plain = kernel.dtypes;
  for (const std::string& dtype : plain) {
    std::string& list = kernel.dtypes.emplace_back();
    for (int input = 0; input < (backward ? 4 : 3); ++input) list.append(dtype).append(",");
    list += "bool";
    for (int output = 0; output < (backward ? 3 : 1); ++output) list.append(",").append(dtype);
  }
  for (const std::string& dtype : plain) {
    if (dtype != "f32") kernel.dtypes.push_back(dtype + ",attn_mask=f32");
  }
  kernel.arguments = attention_arguments;
  kernel.opt_in_attributes = {"heads_per_kv?", "value_head_dim?", "window_left?",
                              "window_right?", "bottom_right?",   "soft_cap?"};
  kernel.opt_in_operands = {"cu_seqlens_q?", "cu_seqlens_k?"};
  if (!backward) kernel.opt_in_operands.emplace_back("logsumexp?");
  return kernel;
}

}  // namespace ulpfuzz::api
