// The judge's first look at some elements, in loops that the compiler can give vector instructions. Those
// need an array for each field, and no condition but a choice between two numbers.
#pragma once

#include <array>

#include "reference/element_verdict.hpp"
#include "reference/judge.hpp"

namespace ulpfuzz {

template <class Real>
class Sieve {
 public:
  static constexpr Index kSize = 232;  // columns a power of two apart would fight for the same cache lines

  // Returns the figures of those elements for which `ElementRule::measure` comes down to `compare`, and that
  // then pass or are undecided.
  Accuracy sift(const ElementRule<Real>& rule, const double* outputs, const Expected<Real>* expectations,
                Index count) {
    Accuracy accuracy;
    with_wide_vectors([&] {
      spread(outputs, expectations, count);
      measure(rule, count);
      accuracy = sum_up(count);
    });
    return accuracy;
  }

  bool is_left_over(Index i) const { return passes_[i] == 0; }

 private:
  template <class Number>
  using Column = std::array<Number, kSize>;

  void spread(const double* outputs, const Expected<Real>* expectations, Index count) {
    for (Index i = 0; i < count; ++i) {
      const Expected<Real>& expected = expectations[i];
      got_[i] = outputs[i];
      value_[i] = expected.value;
      doubt_[i] = expected.doubt;
      budget_[i] = expected.budget;
      spike_[i] = (expected.circumstances & ~kExactData) == 0 ? expected.spike : -kInfinity;
    }
  }

  void measure(const ElementRule<Real> rule, Index count) {
    for (Index i = 0; i < count; ++i) {
      const Real error = std::fabs(got_[i] - value_[i]);
      const Real rounding = rule.final_rounding(got_[i], value_[i]);
      const auto ulps = static_cast<double>(error / rule.ulp(value_[i]));
      const auto share = static_cast<double>(error / (budget_[i] + rounding));
      const Real limit = std::fabs(got_[i]) < rule.largest() ? lesser(spike_[i], kLargest) : -kInfinity;
      const Real lowest_seen = spike_[i] > 0 ? spike_[i] : -1;
      const Index passes = error - rounding + doubt_[i] <= limit ? 1 : 0;
      in_ulp_[i] = std::bit_cast<Index>(ulps) & -passes;
      of_budget_[i] = std::bit_cast<Index>(greater(0.0, share)) & -passes;
      blind_[i] = (std::fabs(value_[i]) <= lowest_seen ? 1 : 0) & passes;
      passes_[i] = passes;
    }
  }

  // Numbers that are not negative order as their bits do, and a compiler may reorder only whole numbers.
  Accuracy sum_up(Index count) const {
    Accuracy accuracy;
    Index max_ulp = 0;
    Index budget_share = 0;
    for (Index i = 0; i < count; ++i) {
      accuracy.elements += passes_[i];
      accuracy.undecided += blind_[i];
      max_ulp = greater(max_ulp, in_ulp_[i]);
      budget_share = greater(budget_share, of_budget_[i]);
    }
    accuracy.max_ulp = std::bit_cast<double>(max_ulp);
    accuracy.budget_share = std::bit_cast<double>(budget_share);
    return accuracy;
  }

  static constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
  static constexpr Real kLargest = std::numeric_limits<Real>::max();

  Column<Real> got_;
  Column<Real> value_;
  Column<Real> doubt_;
  Column<Real> budget_;
  Column<Real> spike_;    // -Inf under any circumstance that changes the rule
  Column<Index> in_ulp_;  // this and the next are the bits of a double
  Column<Index> of_budget_;
  Column<Index> blind_;
  Column<Index> passes_;
};

}  // namespace ulpfuzz
