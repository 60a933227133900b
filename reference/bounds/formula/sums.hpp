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

constexpr double kSumDeviations = 4;  // how far a random walk is taken to stray
constexpr double kSumSpikeMargin = 2;

// The most additions that any one of `terms` terms passes through, in a sound order. This depth already has a
// margin of 2, because the partial sums of a chain average half of its total.
ULPFUZZ_PORTABLE double honest_depth(const Contract& contract, Index terms, Honest honest) {
  // The narrowest team of threads that an honest kernel gives a very long row.
  constexpr double kFewestChains = 128;
  const auto count = static_cast<double>(terms);
  const double in_blocks = std::max(2 * std::sqrt(count), count / kFewestChains) + 16;
  return std::min(proven_depth(contract, terms), honest == Honest::in_blocks ? in_blocks : count);
}

// The same for one long chain, counting only the additions that may round the same way. `largest_sum` is the
// magnitude that the running sum reaches.
double naive_depth(const Contract& contract, Index terms, const RoundingBias& bias, double largest_sum);

constexpr Index kFastBlock = 512;
constexpr Index fast_sum_depth(Index terms) { return lesser(terms, kFastBlock) + terms / kFastBlock; }

// The fast reference's own sum, in blocks.
template <class Real>
class FastSum {
 public:
  ULPFUZZ_PORTABLE void add(Real term) {
    block_ += term;
    if (++count_ % kFastBlock != 0) return;
    blocks_ += block_;
    block_ = 0;
  }
  FastSum() = default;
  ULPFUZZ_PORTABLE FastSum(Real value, Index count) : blocks_(value), count_(count) {}

  ULPFUZZ_PORTABLE Real value() const { return blocks_ + block_; }
  ULPFUZZ_PORTABLE Index count() const { return count_; }

 private:
  Real blocks_ = 0;
  Real block_ = 0;
  Index count_ = 0;
};

// An input as a factor of a product. Its error is the same for both of the target's bounds, and none for the
// reference.
struct alignas(16) PlainFactor {
  double value;
  double error;
};

// What `BoundedSum::add_weighted` keeps, with no branch for a term.
struct WeightedTerms {
  // A default weight stands for a term that is left out.
  ULPFUZZ_PORTABLE void add(const Bounded<double>& weight, const PlainFactor& factor) {
    const double term = weight.value * factor.value;
    sum += term;
    magnitude += std::fabs(term);
    squares = std::fma(term, term, squares);
    peak = greater(peak, std::fabs(sum));
    count += weight.precision != nullptr ? 1 : 0;
    flags |= weight.flags;
    const double size = std::fabs(factor.value);
    const double factor_slip = std::fabs(weight.value) * factor.error;
    inherited[kFast] = std::fma(weight.error[kFast], size, inherited[kFast]);
    for (const BoundKind bound : target_bounds())
      inherited[bound] += std::fma(weight.error[bound], size + factor.error, factor_slip);
    const double slip = weight.error[kHonest] * factor.value;
    signed_slips += slip;
    squared_slips = std::fma(factor_slip, factor_slip, std::fma(slip, slip, squared_slips));
  }

  double sum = 0;
  double magnitude = 0;
  double squares = 0;
  double peak = 0;
  ByBound<double> inherited{};
  double signed_slips = 0;
  double squared_slips = 0;
  unsigned count = 0;
  unsigned flags = 0;
};

// The screen keeps no sample of the terms, so it holds a naive contract to the usual typical error.
template <class Real, bool kScreens>
class BoundedSum {
 public:
  ULPFUZZ_PORTABLE BoundedSum(const Precision<Real>& precision, Honest honest, unsigned on_overflow)
      : precision_(&precision), honest_(honest), on_overflow_(on_overflow) {}

  ULPFUZZ_PORTABLE void add(const Bounded<Real>& term) {
    flags_ |= term.flags;
    if (term.is_zero() || !include(term.value)) return;
    for (const BoundKind bound : all_bounds()) inherited_[bound] += term.error[bound];
    common_ += term.error[kHonest];
    if constexpr (!kScreens) {
      if (precision_->contract.naive) [[unlikely]]
        note_term(term.value);
    }
    is_exact_ = is_exact_ && term.is_exact();
    if (is_exact_) range_.include(static_cast<double>(std::fabs(term.value)));
  }

  // A term of a matrix product, which tensor cores may sum. The errors of its weight and its factor are
  // taken to be independent of the other's sign, as those of rounded probabilities and inputs are.
  ULPFUZZ_PORTABLE void add_weighted(const Bounded<Real>& weight, const Bounded<Real>& factor) {
    flags_ |= weight.flags | factor.flags;
    is_exact_ = false;
    of_products_ = true;
    if (!include(weight.value * factor.value)) return;
    const Real size = std::fabs(factor.value);
    for (const BoundKind bound : all_bounds())
      inherited_[bound] +=
          weight.error[bound] * (size + factor.error[bound]) + std::fabs(weight.value) * factor.error[bound];
    const Real slip = weight.error[kHonest] * factor.value;
    const Real factor_slip = weight.value * factor.error[kHonest];
    signed_slips_ += slip;
    squared_slips_ += slip * slip + factor_slip * factor_slip;
  }

  // Gives an empty sum all its terms at once. False, with nothing added, if one of them is not finite.
  ULPFUZZ_PORTABLE bool take(const WeightedTerms& terms) {
    if (!std::isfinite(terms.magnitude)) return false;
    if (terms.count == 0) return true;
    sum_ = {terms.sum, terms.count};
    magnitude_ = terms.magnitude;
    squares_ = terms.squares;
    peak_ = terms.peak;
    for (const BoundKind bound : all_bounds()) inherited_[bound] = terms.inherited[bound];
    // They were added in one chain, and `total` allows only for blocks.
    if (terms.count > kFastBlock) inherited_[kFast] += terms.count * kFastRoundoff<Real> * magnitude_;
    signed_slips_ = terms.signed_slips;
    squared_slips_ = terms.squared_slips;
    flags_ = terms.flags;
    is_exact_ = false;
    of_products_ = true;
    return true;
  }

  // Allows the sum to be kept as a running mean, which rounds even where a sum would not.
  ULPFUZZ_PORTABLE void allow_running_mean() { is_exact_ = false; }

  ULPFUZZ_PORTABLE_NOINLINE Bounded<Real> total() const;

  // The largest magnitude that a partial sum of an honest target's terms has, in any order.
  ULPFUZZ_PORTABLE Real reach() const { return magnitude_ + inherited_[kHonest]; }

 private:
  // False for NaN and Inf, which stay out of the magnitudes.
  ULPFUZZ_PORTABLE bool include(Real term) {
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
  ULPFUZZ_PORTABLE bool sums_exactly() const;
  ULPFUZZ_PORTABLE Real honest_error(Real fixed_roundoff) const;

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
  std::conditional_t<kScreens, std::nullptr_t, std::shared_ptr<RoundingBias>>
      bias_{};  // only for a naive contract
  unsigned flags_ = 0;
  bool is_exact_ = true;
  bool of_products_ = false;
};

template <class Real, bool kScreens>
void BoundedSum<Real, kScreens>::note_term(Real term) {
  if (honest_ != Honest::in_blocks) return;
  if (!bias_) bias_ = std::make_shared<RoundingBias>();
  bias_->add(static_cast<double>(term));
}

template <class Real, bool kScreens>
ULPFUZZ_PORTABLE bool BoundedSum<Real, kScreens>::sums_exactly() const {
  const Contract& contract = precision_->contract;
  if (!is_exact_) return false;
  if (magnitude_ == 0) return true;
  const auto is_exact_in = [&](DType dtype) {
    const Format format = format_of(dtype);
    const int limit = range_.lowest_bit + format.precision();
    return range_.lowest_bit >= format.min_exponent() && limit <= format.max_exponent() &&
           magnitude_ < power_of_two(limit);
  };
  return is_exact_in(contract.compute) && is_exact_in(contract.accumulator) &&
         is_exact_in(contract.partial_format.value_or(contract.compute));
}

// Errors grow linearly to the extent that the terms share a sign, and otherwise as a random walk.
template <class Real, bool kScreens>
ULPFUZZ_PORTABLE Real BoundedSum<Real, kScreens>::honest_error(Real fixed_roundoff) const {
  const Contract& contract = precision_->contract;
  const Index terms = sum_.count();
  const Real unit = unit_roundoff(contract.accumulator, contract.rounding);
  const Real coherence = magnitude_ > 0 ? peak_ / magnitude_ : 1;
  // The terms' own errors are alike, or they are independent.
  const Real scattered = greater<Real>(greater(coherence * inherited_[kHonest], std::fabs(signed_slips_)),
                                       kTypicalWalk * std::sqrt(squared_slips_));
  const Real inherited = std::min(inherited_[kHonest], common_ + scattered);
  const Real root_squares = std::sqrt(squares_);
  if (of_products_) {
    const TypicalSum<Real> additions(contract, terms);
    return inherited +
           additions.error(magnitude_ + inherited, peak_ + inherited, root_squares, fixed_roundoff);
  }

  double depth = honest_depth(contract, terms, honest_);
  if constexpr (!kScreens) {
    if (bias_) depth = std::max(depth, naive_depth(contract, terms, *bias_, static_cast<double>(peak_)));
  }
  const auto chain = static_cast<Real>(depth);
  const auto walk = static_cast<Real>(std::sqrt(bias_ != nullptr ? proven_depth(contract, terms) : depth));
  const Real steps = std::min(chain, coherence * chain + kSumSpikeMargin * kSumDeviations * walk);
  const Real truncations =
      contract.rounding == Rounding::toward_zero ? static_cast<Real>(proven_depth(contract, terms)) : 0;
  const Real partial_sum = std::min(magnitude_, peak_ + kSumDeviations * root_squares) + inherited;
  return inherited + partial_sum * (std::max<Real>(steps, kSumSpikeMargin * truncations) * unit +
                                    kSumSpikeMargin * fixed_roundoff);
}

template <class Real, bool kScreens>
ULPFUZZ_PORTABLE_NOINLINE Bounded<Real> BoundedSum<Real, kScreens>::total() const {
  const Precision<Real>& precision = *precision_;
  const Contract& contract = precision.contract;
  Bounded<Real> total{sum_.value() + nonfinite_, {}, flags_, precision_};
  if (total.flags == 0 && sums_exactly()) return total;

  const Index terms = sum_.count();
  const auto count = static_cast<Real>(terms);
  const Real unit = unit_roundoff(contract.accumulator, contract.rounding);
  const auto depth = static_cast<Real>(proven_depth(contract, terms));
  Real biased = contract.rounding == Rounding::toward_zero ? depth * unit : 0;
  if (of_products_) biased = std::max<Real>(biased, tensor_core_growth(contract, terms));
  // Two roundings happen once: a product's, and the sum's into the compute format.
  Real fixed = 2 * precision.roundoff[kProven];
  if (contract.partial_format) {
    const Real parts =
        contract.partial_count > 0 ? std::min(count, static_cast<Real>(contract.partial_count)) : count;
    fixed += (parts + 1) * unit_roundoff(*contract.partial_format);
  }
  const Real growth = std::max(std::min(count, depth * (1 + depth * unit)) * unit, biased) + fixed;
  const Real underflow = 2 * count * precision.underflow[kProven];
  total.error[kFast] = inherited_[kFast] + count * kFastUnderflow<Real> +
                       static_cast<Real>(fast_sum_depth(terms) + 2) * kFastRoundoff<Real> * magnitude_;
  total.error[kProven] = inherited_[kProven] + growth * (magnitude_ + inherited_[kProven]) + underflow;
  total.error[kHonest] = std::min(honest_error(fixed) + underflow, total.error[kProven]);

  if (magnitude_ + total.error[kHonest] > precision.largest) total.flags |= on_overflow_;
  if (!std::isfinite(total.value)) total.error = {};
  return total;
}

}  // namespace ulpfuzz
