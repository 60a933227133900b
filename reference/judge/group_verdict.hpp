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
ULPFUZZ_PORTABLE Real group_limit(const Expected<Real>& expected, Index independent) {
  return greater(expected.typical, kWrongSpikes * expected.spike / std::sqrt(static_cast<Real>(independent)));
}

// Too few elements for a whole group cannot be held to the typical error.
template <class Real>
ULPFUZZ_PORTABLE Real typical_among_few(const Expected<Real>& expected, Index count) {
  return lesser(expected.spike, group_limit(expected, count));
}

template <class Real>
ULPFUZZ_PORTABLE bool counts_in_group(double got, const Expected<Real>& expected) {
  return (expected.flags & ~(kMayBeNonfinite | kAvoidableInfinity)) == 0 && expected.typical > 0 &&
         std::isfinite(expected.value + expected.typical + got);
}

// Judges up to kGroupElements elements together. Returns pass, over_threshold or above_typical. For double
// and long double.
template <class Real>
Verdict judge_group(const ElementRule<Real>& rule, const double* outputs, ExpectedColumns<Real> expected,
                    Index count);

}  // namespace ulpfuzz
