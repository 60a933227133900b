// Ceilings tell when a known bug's error or rate has grown much larger. `accept` and `compare` use them.
#pragma once

#include "findings/known/finding_facts.hpp"

namespace ulpfuzz {

// By the names in kErrorMeasures. An error is within them if it is within any one.
using ErrorCeilings = std::map<std::string, double>;

// Ceilings that further hits of the same bug should stay within. `sample` holds the largest and the smallest
// errors of `count` hits. Empty if the hits have no error, or one that is not finite.
ErrorCeilings error_ceilings(std::span<const CaseFacts> sample, Index count);

// "error.absolute is 101, over the ceiling of 8". Empty if the hit is within them, or has no error.
std::string error_excess(const ErrorCeilings& ceilings, const CaseFacts& hit);

// The share of cases that another search for the same bug should stay within. 1 if nothing is known.
double rate_ceiling(const HitRate& rate);

// "900 of 1,000 cases fail, over the ceiling of 5%". Empty if chance could explain the rate.
std::string rate_excess(double ceiling, const HitRate& rate);

}  // namespace ulpfuzz
