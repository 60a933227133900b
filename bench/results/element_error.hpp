// What one element adds to the figures of a benchmark or a sweep.
#pragma once

#include "reference/judge/element_verdict.hpp"

namespace ulpfuzz::bench {

struct ElementError {
  bool excused = false;  // the contract promises nothing here, and the figures leave it out
  bool finite = false;   // both values are finite, so the element counts in the means
  double ulp = 0;
  double budget_share = 0;
};

template <class Real>
ElementError element_error(const ElementRule<Real>& rule, const typename ElementRule<Real>::Measure& measure,
                           Real got, const Expected<Real>& expected, const Contract& contract) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if ((expected.flags & (kOutsideDomain | kAvoidableOverflow | kUnspecified)) != 0) return {true};
  if (std::isfinite(got) && std::isfinite(expected.value)) {
    if (measure.error == 0) return {.finite = true};
    return {false, true, static_cast<double>(measure.error / rule.ulp(expected.value)),
            static_cast<double>(measure.error / (expected.budget + measure.rounding))};
  }
  if (measure.verdict == Verdict::pass) return {};
  const bool declared = contract.narrow_range && measure.verdict == Verdict::spurious_nonfinite;
  const bool may_overflow = (expected.flags & kAvoidableInfinity) != 0;
  if (declared || may_overflow || measure.verdict == Verdict::undecided) return {true};
  return {false, false, kInfinity, kInfinity};
}

}  // namespace ulpfuzz::bench
