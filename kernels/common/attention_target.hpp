// What our own attention targets have in common.
#pragma once

#include "kernels/common/op_arguments.hpp"

namespace ulpfuzz::api {

// Before the attributes comes whether the mask is boolean.
inline Arguments attention_arguments(const Call& call) {
  Arguments arguments = op_arguments(call);
  arguments.numbers.insert(arguments.numbers.begin(), call.dtype("attn_mask") == ULPFUZZ_BOOL ? 1 : 0);
  return arguments;
}

// Each dtype throughout, and then with a boolean mask after `inputs` operands and before `outputs`.
inline std::vector<std::string> with_bool_masks(const std::vector<std::string>& dtypes, int inputs,
                                                int outputs) {
  std::vector<std::string> result = dtypes;
  for (const std::string& dtype : dtypes) {
    std::string& list = result.emplace_back();
    for (int i = 0; i < inputs; ++i) list.append(dtype).append(",");
    list += "bool";
    for (int i = 0; i < outputs; ++i) list.append(",").append(dtype);
  }
  return result;
}

}  // namespace ulpfuzz::api
