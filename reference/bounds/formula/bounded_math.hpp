// The members of BoundedMath that are too long for its declaration.
#pragma once

#include "reference/bounds/formula/math.hpp"

namespace ulpfuzz {

ULPFUZZ_PORTABLE int significant_bits(double value) {
  ValueRange range;
  range.include(std::fabs(value));
  return range.widest;
}

template <class Real, bool kScreens>
ULPFUZZ_PORTABLE bool BoundedMath<Real, kScreens>::fits_compute(double normal) const {
  return std::isinf(normal) ||
         (std::fabs(normal) <= largest_compute_ && significant_bits(normal) <= compute_precision_);
}

template <class Real, bool kScreens>
ULPFUZZ_PORTABLE Bounded<Real> BoundedMath<Real, kScreens>::converted(double value) const {
  const bool flushed = contract().flush_to_zero && std::fabs(value) < smallest_normal_;
  if (!flushed || value == 0) return std::isfinite(value) ? scalar(value) : exactly(value);
  return {value, {0, std::fabs(value), std::fabs(value)}, 0, &precision_};
}

template <class Real, bool kScreens>
ULPFUZZ_PORTABLE Bounded<Real> BoundedMath<Real, kScreens>::scalar(double value) const {
  Number result = exactly(value);
  const bool is_normal = std::fabs(value) >= smallest_normal_;
  if (value == 0 || (is_normal && fits_compute(value))) return result;
  return result.round(precision_.roundoff);
}

template <class Real, bool kScreens>
ULPFUZZ_PORTABLE Bounded<Real> BoundedMath<Real, kScreens>::constant(double high, double low) const {
  return Number{static_cast<Real>(high) + low, {}, 0, &precision_}.round(precision_.roundoff);
}

template <class Real, bool kScreens>
ULPFUZZ_PORTABLE Bounded<Real> BoundedMath<Real, kScreens>::product(double x, double y) const {
  const Number left = input(x);
  const Number right = input(y);
  Number result = left * right;
  const Real size = std::fabs(result.value);
  if (left.is_exact() && right.is_exact() && size >= smallest_normal_ && result.flags == 0 &&
      significant_bits(x) + significant_bits(y) <= compute_precision_) {
    result.error = {};
  }
  return result;
}

template <class Real, bool kScreens>
ULPFUZZ_PORTABLE Bounded<Real> BoundedMath<Real, kScreens>::shifted_exp(const Number& x, double shift) const {
  if (std::isfinite(shift) && x.is_exact() && x.flags == 0) {
    if (x.value == shift) return exactly(1);
    if (x.value == -std::numeric_limits<Real>::infinity()) return exactly(0);
  }
  // A mask of the lowest finite number may overflow, but only to -Inf, which gives 0 as well.
  if (x.value + x.error[kHonest] < -precision_.largest / 4 && shift > -precision_.largest / 8 &&
      std::isfinite(shift))
    return exactly(0);
  Number difference = x - exactly(shift);
  if (std::isfinite(difference.value)) difference.flags = x.flags;
  return exp(difference);
}

template <class Real, bool kScreens>
ULPFUZZ_PORTABLE Bounded<Real> BoundedMath<Real, kScreens>::rounded_to(Number x, const Storage& storage,
                                                                       Real coarse_below) const {
  if (storage.is_exact || x.is_zero() || !std::isfinite(x.value)) return x;
  if (x.reach() > storage.largest) x.flags |= kMayBeNonfinite;
  for (const BoundKind bound : target_bounds()) {
    const Real magnitude = std::fabs(x.value) + x.error[bound];
    const Real step = storage.roundoff * greater(magnitude, coarse_below);
    x.error[bound] += lesser(step, magnitude);
  }
  return x;
}

template <class Real, bool kScreens>
ULPFUZZ_PORTABLE Bounded<Real> BoundedMath<Real, kScreens>::either(Number x, const Number& other) const {
  for (const BoundKind bound : target_bounds()) x.error[bound] = greater(x.error[bound], other.error[bound]);
  return with(x, other.flags);
}

template <class Real, bool kScreens>
ULPFUZZ_PORTABLE_NOINLINE Bounded<Real> BoundedMath<Real, kScreens>::inverse_deviation(const Number& variance,
                                                                                       double eps) const {
  const Real total = variance.value + eps;
  Number result{1 / std::sqrt(total), {}, after_absorbing(variance.flags, std::isnan(total)), &precision_};
  if (std::isinf(total)) result.flags |= kUnspecified;
  for (const BoundKind bound : all_bounds()) {
    const Real slack =
        2 * precision_.roundoff[bound] * (std::fabs(variance.value) + eps) + 2 * precision_.underflow[bound];
    const Real down =
        variance.value >= 0 ? std::min(variance.value, variance.error[bound]) : variance.error[bound];
    const Real lowest = total - down - slack;
    const Real highest = total + variance.error[bound] + slack;
    if (bound == kHonest && lowest <= 0 && highest >= 0) result.flags |= kUnspecified;
    result.error[bound] =
        lowest > 0 ? std::max(1 / std::sqrt(lowest) - result.value, result.value - 1 / std::sqrt(highest))
                   : std::numeric_limits<Real>::infinity();
  }
  return result.round(precision_.library).round(precision_.division);
}

template <class Real, bool kScreens>
ULPFUZZ_FLATTEN ULPFUZZ_PORTABLE_NOINLINE Bounded<Real> BoundedMath<Real, kScreens>::sum_of_squares(
    const Line& values) const {
  Sum squares = scalable_sum();
  for (Index i = 0; i < values.size(); ++i) {
    const Number value = input(values[i]);
    Number square = value * value;
    if (std::isfinite(square.value)) square.flags = 0;  // its overflow is the sum's
    squares.add(square);
  }
  return squares.total();
}

template <class Real, bool kScreens>
ULPFUZZ_PORTABLE_NOINLINE Bounded<Real> BoundedMath<Real, kScreens>::rescaled(Number total,
                                                                              Index terms) const {
  if (total.is_exact() || !std::isfinite(total.value)) return total;
  const auto most = static_cast<Real>(proven_depth(contract(), terms));
  // Values in a random order set a new maximum about ln n times, and partial sums merge in a tree.
  const Real usual =
      std::min(most, static_cast<Real>(4 + top_bit(2 * static_cast<std::uint64_t>(terms) + 1)));
  const Real each = precision_.library[kProven] + 2 * precision_.roundoff[kProven];
  total.error[kProven] += std::expm1(most * each) * (std::fabs(total.value) + total.error[kProven]);
  // The errors of those factors make a random walk, which matters only where each is large.
  total.error[kHonest] +=
      total.reach() *
      (precision_.has_narrow_compute() ? std::sqrt(usual) * precision_.library[kHonest] : usual * each);
  return total;
}

}  // namespace ulpfuzz
