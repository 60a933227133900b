// Sums of Bounded numbers, whose errors cover every order of summation.
#pragma once

#include "reference/bounds/dot_products.hpp"
#include "reference/bounds/formula/bounded.hpp"
#include "reference/bounds/rounding_bias.hpp"
#include "reference/bounds/typical_sum.hpp"

namespace ulpfuzz {

// The orders of summation that count as sound for the typical error.
enum class Honest {
  any_order,  // as in a matmul or a scan, where one long chain of additions is usual
  in_blocks,  // as in a row's statistics
};

// The most additions that any one of `terms` terms passes through, in a sound order.
double honest_depth(const Contract& contract, Index terms, Honest honest);

// The same for one long chain, counting only the additions that may round the same way. `largest_sum` is the
// magnitude that the running sum reaches.
double naive_depth(const Contract& contract, Index terms, const RoundingBias& bias, double largest_sum);

constexpr Index kFastBlock = 512;
constexpr Index fast_sum_depth(Index terms) { return std::min(terms, kFastBlock) + terms / kFastBlock; }

// The fast reference's own sum, in blocks.
template <class Real>
class FastSum {
 public:
  void add(Real term) {
    block_ += term;
    if (++count_ % kFastBlock != 0) return;
    blocks_ += block_;
    block_ = 0;
  }
  Real value() const { return blocks_ + block_; }
  Index count() const { return count_; }

 private:
  Real blocks_ = 0;
  Real block_ = 0;
  Index count_ = 0;
};

// For double and long double.
template <class Real>
class BoundedSum {
 public:
  BoundedSum(const Precision<Real>& precision, Honest honest, unsigned on_overflow)
      : precision_(&precision), honest_(honest), on_overflow_(on_overflow) {}

  void add(const Bounded<Real>& term) {
    flags_ |= term.flags;
    if (term.is_zero() || !include(term.value)) return;
    for (const BoundKind bound : kBounds) inherited_[bound] += term.error[bound];
    common_ += term.error[kHonest];
    if (precision_->contract.naive) [[unlikely]]
      note_term(term.value);
    is_exact_ = is_exact_ && term.is_exact();
    if (is_exact_) range_.include(static_cast<double>(std::fabs(term.value)));
  }

  // A term of a matrix product, which tensor cores may sum. The errors of its weight and its factor are
  // taken to be independent of the other's sign, as those of rounded probabilities and inputs are.
  void add_weighted(const Bounded<Real>& weight, const Bounded<Real>& factor) {
    flags_ |= weight.flags | factor.flags;
    is_exact_ = false;
    of_products_ = true;
    if (!include(weight.value * factor.value)) return;
    const Real size = std::fabs(factor.value);
    for (const BoundKind bound : kBounds)
      inherited_[bound] +=
          weight.error[bound] * (size + factor.error[bound]) + std::fabs(weight.value) * factor.error[bound];
    const Real slip = weight.error[kHonest] * factor.value;
    const Real factor_slip = weight.value * factor.error[kHonest];
    signed_slips_ += slip;
    squared_slips_ += slip * slip + factor_slip * factor_slip;
  }

  // Allows the sum to be kept as a running mean, which rounds even where a sum would not.
  void allow_running_mean() { is_exact_ = false; }

  [[gnu::noinline]] Bounded<Real> total() const;

  // The largest magnitude that a partial sum of an honest target's terms has, in any order.
  Real reach() const { return magnitude_ + inherited_[kHonest]; }

 private:
  // False for NaN and Inf, which stay out of the magnitudes.
  bool include(Real term) {
    if (!std::isfinite(term)) {
      nonfinite_ += static_cast<double>(term);
      return false;
    }
    sum_.add(term);
    magnitude_ += std::fabs(term);
    squares_ += term * term;
    peak_ = greater(peak_, std::fabs(sum_.value()));
    return true;
  }

  [[gnu::noinline]] void note_term(Real term);
  bool sums_exactly() const;
  Real honest_error(Real fixed_roundoff) const;

  const Precision<Real>* precision_;
  Honest honest_;
  unsigned on_overflow_;
  FastSum<Real> sum_;  // of the terms that are not surely zero
  double nonfinite_ = 0;
  Real magnitude_ = 0;
  Real squares_ = 0;
  Real peak_ = 0;
  ByBound<Real> inherited_{};
  Real common_ = 0;  // the part of the honest inherited error that may all point one way
  Real signed_slips_ = 0;
  Real squared_slips_ = 0;
  ValueRange range_;
  std::shared_ptr<RoundingBias> bias_;  // only for a naive contract
  unsigned flags_ = 0;
  bool is_exact_ = true;
  bool of_products_ = false;
};

}  // namespace ulpfuzz
