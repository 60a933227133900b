// Says in a few words at which sizes of one dim a case fails.
#pragma once

#include <map>

#include "check/limits/limits.hpp"
#include "minimize/prober.hpp"

namespace ulpfuzz {

constexpr Index kLargestExplainedTile = 256;

using SizeAnswers = std::map<Index, Answer>;

// The sizes that gave this answer, in rising order.
std::vector<Index> sizes_that(const SizeAnswers& answers, Answer answer);

// The case fails at `extent`, which is not in `answers`. The rule agrees with all the answers, and is empty
// if they do not show that the size matters.
std::string size_rule(const std::string& name, Index extent, const AllowedSizes& allowed,
                      const SizeAnswers& answers);

}  // namespace ulpfuzz
