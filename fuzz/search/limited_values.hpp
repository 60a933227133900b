// Brings a case's values within a user's limits.
#pragma once

#include "check/limits/value_limits.hpp"

namespace ulpfuzz {

// Redraws the values of the inputs that are outside the limits, from the case's own seed, and changes nothing
// else. False if an input is still outside, as when its range holds no number of its dtype.
bool keep_values_within(const ValueLimits& limits, const Op& op, Case& test_case);

}  // namespace ulpfuzz
