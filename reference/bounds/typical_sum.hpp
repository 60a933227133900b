// The typical error of a sum of products: a limit on the root mean square error of honest kernels. It counts
// errors that may point one way in full, and random ones at 2.5 standard deviations or more.
// docs/budgets.md derives it.
#pragma once

#include "reference/op/reference.hpp"

namespace ulpfuzz {

// The most additions that any one of `terms` terms passes through.
double proven_depth(const Contract& contract, Index terms);

// The proven relative error of a sum of products on tensor cores; 0 without them.
double tensor_core_growth(const Contract& contract, Index terms);

// One rounding errs by 0.43 to 0.58 of its bound, as a root mean square. This is 2.5 times a half.
constexpr double kTypicalWalk = 1.25;

// Errors that all point one way reach half of their bound, as the partial sums grow from zero. This leaves
// room for sums that grow early.
constexpr double kLineShare = 2.0 / 3;

// In the members below, `total` is the sum of the terms' magnitudes, `drift` the largest running sum, and
// `root_squares` the root of the sum of the terms' squares. They are in the bodies of vectorised loops.

// The typical error of the additions in the accumulator. For double and long double.
template <class Real>
class TypicalSum {
 public:
  TypicalSum(const Contract& contract, Index terms);

  // `once` is the relative error that each term, or the result, has beside that.
  Real error(Real total, Real drift, Real root_squares, Real once) const {
    // Each addition errs in proportion to its partial sum, which another order may take further from zero.
    const Real partial_sum = lesser<Real>(total, drift + kStray * root_squares);
    const Real rounding = partial_sum * lesser(in_line_, coherence(total, drift) * in_line_ + walk_);
    return greater(rounding, truncation_error(total, drift, root_squares)) +
           once * usual_partial_sum(total, drift, root_squares);
  }

  // Truncated sums all shrink. Truncated products offset each other unless they share a sign.
  Real truncation_error(Real total, Real drift, Real root_squares) const {
    const Real of_products =
        lesser(cut_products_, coherence(total, drift) * cut_products_ + cut_product_walk_);
    return greater(drift, root_squares) * cut_sums_ +
           usual_partial_sum(total, drift, root_squares) * of_products;
  }

  // How far the terms share a sign, from 0 to 1.
  static Real coherence(Real total, Real drift) {
    return lesser<Real>(1, drift / greater(total, std::numeric_limits<Real>::min()));
  }

 private:
  static constexpr Real kStray = 4;  // deviations of a random walk

  static Real usual_partial_sum(Real total, Real drift, Real root_squares) {
    return lesser<Real>(total, drift + kTypicalWalk * root_squares);
  }

  // Relative errors.
  Real in_line_;
  Real walk_;
  Real cut_sums_ = 0;
  Real cut_products_ = 0;
  Real cut_product_walk_ = 0;
};

// The typical error of rounding the parts of a split sum to a narrow format, and adding them in it.
template <class Real>
class TypicalParts {
 public:
  TypicalParts(const Contract& contract, Index terms);

  Real count() const { return count_; }

  // Parts round alike only where they are nearly equal, which takes terms of one sign.
  Real error(Real total, Real drift, Real root_squares) const {
    const Real coherence = TypicalSum<Real>::coherence(total, drift);
    const Real of_parts = of_parts_ * root_squares;
    const Real of_additions = of_additions_ * drift;
    const Real larger = greater(of_parts, of_additions);
    const Real smaller = lesser(of_parts, of_additions);
    // Within 5% of the root of their squares.
    const Real walk = greater(larger, (7 * larger + 4 * smaller) / 8);
    return walk + coherence * coherence * in_line_ * drift;
  }

 private:
  Real count_ = 1;
  Real of_parts_ = 0;
  Real of_additions_ = 0;
  Real in_line_ = 0;
};

}  // namespace ulpfuzz
