// The typical-error test for neighbouring elements together. It sees errors that no one element proves
// wrong, but that honest arithmetic does not give to many at once.
#pragma once

#include "reference/judge/element_verdict.hpp"

namespace ulpfuzz {

// If a row, a tile or a whole output errs too much, so does one of its groups of this size.
constexpr Index kGroupElements = 64;

// The RMS error that so many independent elements may have: for one it is the limit of a single element,
// and it falls to the typical error.
template <class Real>
Real group_limit(const Expected<Real>& expected, Index independent) {
  return greater(expected.typical, kWrongSpikes * expected.spike / std::sqrt(static_cast<Real>(independent)));
}

// Judges up to kGroupElements elements together. Returns pass, over_threshold or above_typical. For double
// and long double.
template <class Real>
Verdict judge_group(const ElementRule<Real>& rule, const double* outputs, ExpectedColumns<Real> expected,
                    Index count);

}  // namespace ulpfuzz
