// The sizes at which a finding's bug shows, from its hits and from the minimiser's probes.
#pragma once

#include "findings/known/condition.hpp"

namespace ulpfuzz {

// One condition for each dim that is known to matter.
std::vector<Condition> size_conditions(const FindingFacts& failure);

}  // namespace ulpfuzz
