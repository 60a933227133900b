// The judge's first pass, which accepts the plainly correct elements in a vectorised loop. For the compiler
// to vectorise it, every condition must only select between two numbers.
#pragma once

#include <array>

#include "reference/judge/element_verdict.hpp"
#include "reference/judge/judge.hpp"

namespace ulpfuzz {

template <class Real>
class SimdCompare {
 public:
  static constexpr Index kSize = 512;

  // Returns the figures of those elements for which `ElementRule::measure` comes down to `compare`, and whose
  // error is at most the typical one.
  Accuracy compare(const ElementRule<Real>& rule, const double* outputs, ExpectedColumns<Real> expected,
                   Index count) {
    Accuracy accuracy;
    with_wide_vectors([&] { accuracy = measure(rule, outputs, expected, count); });
    return accuracy;
  }

  bool is_left_over(Index i) const { return passes_[i] == 0; }

 private:
  Accuracy measure(const ElementRule<Real> rule, const double* outputs, const ExpectedColumns<Real> expected,
                   Index count) {
    Index passing = 0;
    Index blind = 0;
    // The maxima are kept as bit patterns. Non-negative doubles order as their bits do, and the compiler may
    // vectorise a maximum only over integers.
    Index max_ulp = 0;
    Index budget_share = 0;
    ULPFUZZ_NO_OVERLAP
    for (Index i = 0; i < count; ++i) {
      const Real got = outputs[i];
      const Real value = expected.value[i];
      const Real stated = expected.typical[i];
      const Real typical = (expected.flags[i] & ~Index{kExactData}) == 0 ? stated : -kInfinity;
      const Real error = std::fabs(got - value);
      const Real rounding = rule.final_rounding(got, value);
      const auto ulps = static_cast<double>(error / rule.ulp(value));
      const auto share = static_cast<double>(error / (expected.budget[i] + rounding));
      const Real limit = std::fabs(got) < rule.largest() ? lesser(typical, kLargest) : -kInfinity;
      const Real lowest_seen = typical > 0 ? typical : -1;
      const Index passes = error - rounding + expected.ref_error[i] <= limit ? 1 : 0;
      max_ulp = greater(max_ulp, std::bit_cast<Index>(ulps) & -passes);
      budget_share = greater(budget_share, std::bit_cast<Index>(greater(0.0, share)) & -passes);
      blind += (std::fabs(value) <= lowest_seen ? 1 : 0) & passes;
      passing += passes;
      passes_[i] = passes;
    }
    return {.elements = passing,
            .undecided = blind,
            .max_ulp = std::bit_cast<double>(max_ulp),
            .budget_share = std::bit_cast<double>(budget_share)};
  }

  static constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
  static constexpr Real kLargest = std::numeric_limits<Real>::max();

  std::array<Index, kSize> passes_;
};

}  // namespace ulpfuzz
