// Says in a few words at which sizes of one dim a case fails.
#pragma once

#include <map>

#include "check/limits/limits.hpp"
#include "minimize/prober.hpp"

namespace ulpfuzz {

constexpr Index kLargestExplainedTile = 256;

using SizeAnswers = std::map<Index, Answer>;

// In rising order.
std::vector<Index> sizes_that(const SizeAnswers& answers, Answer answer);

// The case fails at `extent`, which is not among the answers. The rule holds for every size that is, and is
// empty if none of them shows that the size matters.
std::string size_rule(const std::string& name, Index extent, const AllowedSizes& allowed,
                      const SizeAnswers& answers);

}  // namespace ulpfuzz
