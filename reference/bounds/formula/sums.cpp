#include "reference/bounds/formula/sums.hpp"

namespace ulpfuzz {
namespace {

constexpr double kSumDeviations = 4;  // how far a random walk is taken to stray
constexpr double kSumSpikeMargin = 2;

// The narrowest team of threads that an honest kernel gives a very long row.
constexpr double kFewestChains = 128;

// Too few terms to tell from them whether their rounding errors cancel.
constexpr Index kShortChain = 1024;

}  // namespace

// This depth already has a margin of 2, because the partial sums of a chain average half of its total.
double honest_depth(const Contract& contract, Index terms, Honest honest) {
  const auto count = static_cast<double>(terms);
  const double in_blocks = std::max(2 * std::sqrt(count), count / kFewestChains) + 16;
  return std::min(proven_depth(contract, terms), honest == Honest::in_blocks ? in_blocks : count);
}

double naive_depth(const Contract& contract, Index terms, const RoundingBias& bias, double largest_sum) {
  const double step = 2 * unit_roundoff(contract.accumulator) * largest_sum;
  const double depth = proven_depth(contract, terms);
  if (terms <= kShortChain) return depth;
  return std::min({depth, depth * bias.share(step) + kSumDeviations * std::sqrt(depth),
                   kLargestChainError / unit_roundoff(contract.accumulator)});
}

template <class Real>
void BoundedSum<Real>::note_term(Real term) {
  if (honest_ != Honest::in_blocks) return;
  if (!bias_) bias_ = std::make_shared<RoundingBias>();
  bias_->add(static_cast<double>(term));
}

template <class Real>
bool BoundedSum<Real>::sums_exactly() const {
  const Contract& contract = precision_->contract;
  if (!is_exact_) return false;
  if (magnitude_ == 0) return true;
  return std::ranges::all_of(
      std::array{contract.compute, contract.accumulator, contract.partial_format.value_or(contract.compute)},
      [&](DType dtype) {
        const Format format = format_of(dtype);
        const int limit = range_.lowest_bit + format.precision();
        return range_.lowest_bit >= format.min_exponent() && limit <= format.max_exponent() &&
               magnitude_ < power_of_two(limit);
      });
}

// Errors grow linearly to the extent that the terms share a sign, and otherwise as a random walk.
template <class Real>
Real BoundedSum<Real>::honest_error(Real fixed_roundoff) const {
  const Contract& contract = precision_->contract;
  const Index terms = sum_.count();
  const Real unit = unit_roundoff(contract.accumulator, contract.rounding);
  const Real coherence = magnitude_ > 0 ? peak_ / magnitude_ : 1;
  // The terms' own errors are alike, or they are independent.
  const Real scattered = std::max(
      {coherence * inherited_[kHonest], std::fabs(signed_slips_), kTypicalWalk * std::sqrt(squared_slips_)});
  const Real inherited = std::min(inherited_[kHonest], common_ + scattered);
  const Real root_squares = std::sqrt(squares_);
  if (of_products_) {
    const TypicalSum<Real> additions(contract, terms);
    return inherited +
           additions.error(magnitude_ + inherited, peak_ + inherited, root_squares, fixed_roundoff);
  }

  double depth = honest_depth(contract, terms, honest_);
  if (bias_) depth = std::max(depth, naive_depth(contract, terms, *bias_, static_cast<double>(peak_)));
  const auto chain = static_cast<Real>(depth);
  const auto walk = static_cast<Real>(std::sqrt(bias_ ? proven_depth(contract, terms) : depth));
  const Real steps = std::min(chain, coherence * chain + kSumSpikeMargin * kSumDeviations * walk);
  const Real truncations =
      contract.rounding == Rounding::toward_zero ? static_cast<Real>(proven_depth(contract, terms)) : 0;
  const Real partial_sum = std::min(magnitude_, peak_ + kSumDeviations * root_squares) + inherited;
  return inherited + partial_sum * (std::max<Real>(steps, kSumSpikeMargin * truncations) * unit +
                                    kSumSpikeMargin * fixed_roundoff);
}

template <class Real>
Bounded<Real> BoundedSum<Real>::total() const {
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

template class BoundedSum<double>;
template class BoundedSum<long double>;

}  // namespace ulpfuzz
