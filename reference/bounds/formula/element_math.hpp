// The members of BoundedMath that are called for every element, and so must be inlined.
#pragma once

#include "reference/bounds/formula/math.hpp"

namespace ulpfuzz {

inline int significant_bits(double value) {
  ValueRange range;
  range.include(std::fabs(value));
  return range.widest;
}

template <class Real>
bool BoundedMath<Real>::fits_compute(double normal) const {
  return std::isinf(normal) ||
         (std::fabs(normal) <= largest_compute_ && significant_bits(normal) <= compute_precision_);
}

template <class Real>
Bounded<Real> BoundedMath<Real>::converted(double value) const {
  const bool flushed = contract().flush_to_zero && std::fabs(value) < smallest_normal_;
  if (!flushed || value == 0) return std::isfinite(value) ? scalar(value) : exactly(value);
  return {value, {0, std::fabs(value), std::fabs(value)}, 0, &precision_};
}

template <class Real>
Bounded<Real> BoundedMath<Real>::scalar(double value) const {
  Number result = exactly(value);
  const bool is_normal = std::fabs(value) >= smallest_normal_;
  if (value == 0 || (is_normal && fits_compute(value))) return result;
  return result.round(precision_.roundoff);
}

template <class Real>
Bounded<Real> BoundedMath<Real>::constant(double high, double low) const {
  return Number{static_cast<Real>(high) + low, {}, 0, &precision_}.round(precision_.roundoff);
}

template <class Real>
Bounded<Real> BoundedMath<Real>::product(double x, double y) const {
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

template <class Real>
Bounded<Real> BoundedMath<Real>::shifted_exp(const Number& x, double shift) const {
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

template <class Real>
Bounded<Real> BoundedMath<Real>::rounded_to(Number x, const Storage& storage, Real coarse_below) const {
  if (storage.is_exact || x.is_zero() || !std::isfinite(x.value)) return x;
  if (x.reach() > storage.largest) x.flags |= kMayBeNonfinite;
  for (const BoundKind bound : kTargetBounds) {
    const Real magnitude = std::fabs(x.value) + x.error[bound];
    const Real step = storage.roundoff * greater(magnitude, coarse_below);
    x.error[bound] += lesser(step, magnitude);
  }
  return x;
}

template <class Real>
Bounded<Real> BoundedMath<Real>::either(Number x, const Number& other) const {
  for (const BoundKind bound : kTargetBounds) x.error[bound] = greater(x.error[bound], other.error[bound]);
  return with(x, other.flags);
}

}  // namespace ulpfuzz
