// The sizes and dtypes that a user keeps a search to.
#pragma once

#include "check/harness.hpp"

namespace ulpfuzz {

struct Focus {
  std::vector<DimLimit> dims;  // each holds for the ops that have it
  std::vector<DType> dtypes;   // of the first operand

  bool empty() const { return dims.empty() && dtypes.empty(); }

  // Throws InputError if the target has no such case.
  Harness narrow(const Harness& harness) const;
};

// From flags such as "m=1:64,k=128" and "f16,bf16". Throws InputError.
Focus parse_focus(const std::vector<std::string>& dims, const std::vector<std::string>& dtypes);

}  // namespace ulpfuzz
