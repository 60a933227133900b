// The mean and variance of many numbers, and how far a stable algorithm may be from them.
#pragma once

#include "reference/bounds/formula/math.hpp"

namespace ulpfuzz {
namespace moments_detail {

constexpr double kMomentDeviations = 4;

template <class Real>
struct Sample {
  ULPFUZZ_FLATTEN ULPFUZZ_PORTABLE Sample(const Line values, Real roundoff)
      : count(static_cast<Real>(values.size())) {
    FastSum<Real> sum;
    FastSum<Real> magnitudes;
    double nonfinite = 0;
    double lowest = HUGE_VAL;
    double highest = -HUGE_VAL;
    for (Index i = 0; i < values.size(); ++i) {
      const double value = values[i];
      if (!std::isfinite(value)) {
        nonfinite += value;
      } else if (value != 0) {
        sum.add(value);
        magnitudes.add(std::fabs(value));
      }
      lowest = lesser(lowest, value);
      highest = greater(highest, value);
    }
    nonzero = static_cast<Real>(sum.count());
    mean = (sum.value() + nonfinite) / count;
    mean_magnitude = magnitudes.value() / count;
    variance = mean - mean;
    if (!std::isfinite(mean)) return;

    const Real range = static_cast<Real>(highest) - lowest;
    const Real centre = mean;
    FastSum<Real> squares;
    Real weight = 0;
    for (Index i = 0; i < values.size(); ++i) {
      const Real deviation = values[i] - centre;
      const Real square = deviation * deviation;
      squares.add(square);
      const Real rounding = roundoff * greater(squares.value(), range * range / 2);
      weight += lesser<Real>(1, square / rounding);
    }
    weighty = weight;
    variance = squares.value() / count;
  }

  Real count;
  Real nonzero = 0;
  Real weighty = 0;  // how many squared deviations matter; a negligible one counts in part
  Real mean = 0;
  Real mean_magnitude = 0;
  Real variance = 0;
};

// Covers two passes, Welford's updates and pairwise merging, with at most `depth` additions after any value.
// One pass over x and x^2 is not covered: its error grows with mean^2, and this one with mean * deviation.
template <class Real>
ULPFUZZ_PORTABLE Moments<Real> proven_errors(const Sample<Real>& sample, Real depth, Real roundoff,
                                             Real underflow) {
  const Real growth = 2 * (depth + 4) * roundoff;
  const Real mean = growth * sample.mean_magnitude + (depth + 4) * underflow;
  const Real root_mean_square = std::sqrt(sample.variance + sample.mean * sample.mean);
  const Real cross_term = 2 * growth * std::sqrt(sample.variance) * root_mean_square;
  return {mean, cross_term + mean * mean * (1 + growth) + 2 * (depth + 4) * underflow};
}

// Adding zero, or a term under the rounding error, costs no more than that term. The errors of Welford's
// running mean do not follow the signs of the deviations that they multiply, so they make a random walk.
template <class Real>
ULPFUZZ_PORTABLE Moments<Real> honest_errors(const Sample<Real>& sample, Real depth, Real roundoff,
                                             Real underflow) {
  const Real walk = std::min<Real>(depth, kMomentDeviations * std::sqrt(depth));
  const Real mean_steps = std::min(depth, sample.nonzero + walk) + 8;
  const Real square_steps = std::min(depth, sample.weighty + walk) + 16;
  const Real mean = mean_steps * roundoff * sample.mean_magnitude + (depth + 4) * underflow;
  const Real cross_term = 2 * (walk + 8) * roundoff * sample.mean_magnitude * std::sqrt(sample.variance);
  return {mean,
          square_steps * roundoff * sample.variance + cross_term + mean * mean + 2 * (depth + 4) * underflow};
}

// One long chain may add the values, their squared deviations, or both.
template <class Real>
double naive_moments_depth(const Contract& contract, const Line& values, const Sample<Real>& sample) {
  RoundingBias of_values;
  RoundingBias of_squares;
  for (Index i = 0; i < values.size(); ++i) {
    const auto deviation = static_cast<double>(values[i] - sample.mean);
    of_values.add(values[i]);
    of_squares.add(deviation * deviation);
  }
  const auto total = [&](Real mean) { return static_cast<double>(sample.count * mean); };
  return std::max(naive_depth(contract, values.size(), of_values, total(sample.mean_magnitude)),
                  naive_depth(contract, values.size(), of_squares, total(sample.variance)));
}

}  // namespace moments_detail

template <class Real, bool kScreens>
ULPFUZZ_PORTABLE_NOINLINE Moments<Bounded<Real>> BoundedMath<Real, kScreens>::moments(
    const Line& values) const {
  using moments_detail::honest_errors, moments_detail::proven_errors;
  const Real roundoff = std::max<Real>(unit_roundoff(contract().accumulator, contract().rounding),
                                       precision_.roundoff[kProven]);
  const Real underflow = precision_.underflow[kProven];
  const moments_detail::Sample<Real> sample(values, roundoff);
  Moments<Number> result{{sample.mean, {}, 0, &precision_}, {sample.variance, {}, 0, &precision_}};
  // With an Inf among the values, a plain sum gives Inf and Welford's update gives NaN.
  if (!std::isfinite(sample.mean))
    return {with(result.mean, kMayBeNonfinite), with(result.variance, kMayBeNonfinite)};

  const Index count = values.size();
  double depth = honest_depth(contract(), count, Honest::in_blocks);
  if constexpr (!kScreens) {
    if (contract().naive) depth = std::max(depth, naive_moments_depth(contract(), values, sample));
  }
  ByBound<Moments<Real>> errors{
      proven_errors(sample, static_cast<Real>(fast_sum_depth(count)), kFastRoundoff<Real>,
                    kFastUnderflow<Real>),
      proven_errors(sample, static_cast<Real>(proven_depth(contract(), count)), roundoff, underflow),
      honest_errors(sample, static_cast<Real>(depth), roundoff, underflow)};
  if (contract().rounding == Rounding::toward_zero) errors[kHonest] = errors[kProven];
  for (const BoundKind bound : all_bounds()) {
    const BoundKind limit = bound == kHonest ? kProven : bound;
    result.mean.error[bound] = std::min(errors[bound].mean, errors[limit].mean);
    result.variance.error[bound] = std::min(errors[bound].variance, errors[limit].variance);
  }
  const auto overflow = [&](Real summand) {
    return 4 * sample.count * summand > precision_.largest ? kAvoidableOverflow : 0U;
  };
  result.mean.flags = overflow(sample.mean_magnitude);
  // A merge of two parts may multiply their squared distance by both counts before it divides by their sum.
  result.variance.flags = result.mean.flags | overflow(sample.variance + sample.mean * sample.mean) |
                          overflow(sample.count * sample.variance);
  return result;
}

}  // namespace ulpfuzz
