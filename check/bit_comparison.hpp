// Comparing the outputs of two runs bit for bit. Any NaN equals any other.
#pragma once

#include <optional>

#include "reference/judge/violation.hpp"
#include "reference/op/tiling.hpp"

namespace ulpfuzz {

enum class Look {
  for_differences,
  for_poison,  // elements that hold the NaN poison in `left` and the finite one in `right`
};

// Describes the first output that has such elements: their count and place, and the first of them as `worst`.
// The caller fills in the violation's kind.
std::optional<Violation> compare_outputs(const Op& op, const Case& test_case, const Tensors& left,
                                         const Tensors& right, Look look);
std::optional<Violation> compare_outputs(const Tiling& tiling, const TileReader& left,
                                         const TileReader& right, Look look);

std::uint64_t hash_outputs(const Op& op, const Case& test_case, const Tensors& tensors);

}  // namespace ulpfuzz
