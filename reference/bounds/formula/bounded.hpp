// A number that carries its own error bounds through a formula: a running error analysis.
// docs/budgets.md gives the rules.
#pragma once

#include <array>

#include "reference/bounds/intrinsic_bounds.hpp"
#include "reference/op/reference.hpp"

namespace ulpfuzz {

// The three arithmetics whose errors are bounded side by side.
enum Side { kScreen, kProven, kHonest };

// A loop over these unrolls, and its numbers stay in registers. One over an array of sides does not.
template <Side kFirst>
struct SidesFrom {
  struct Iterator {
    int side;
    Side operator*() const { return static_cast<Side>(side); }
    void operator++() { ++side; }
    bool operator==(const Iterator&) const = default;
  };
  static Iterator begin() { return {kFirst}; }
  static Iterator end() { return {kHonest + 1}; }
};
inline constexpr SidesFrom<kScreen> kSides;
inline constexpr SidesFrom<kProven> kTargetSides;

template <class Real>
using BySide = std::array<Real, kHonest + 1>;

// What one operation can lose.
template <class Real>
struct Precision {
  explicit Precision(const Contract& declared);

  bool has_narrow_compute() const { return size_of(contract.compute) < size_of(contract.accumulator); }

  Contract contract;
  BySide<Real> roundoff;
  BySide<Real> underflow;
  BySide<Real> library;   // the relative error of exp, log, sqrt and the like
  BySide<Real> division;  // likewise; a reciprocal and a product will do
  BySide<Real> library_underflow;
  Real largest;
  unsigned on_overflow;  // the Circumstance of an intermediate that is too large
};

template <class Real>
struct Bounded {
  Real value = 0;
  BySide<Real> error{};
  unsigned circumstances = 0;
  const Precision<Real>* precision = nullptr;

  bool is_exact() const { return error[kProven] == 0; }
  bool is_zero() const { return value == 0 && is_exact(); }

  // The largest magnitude that an honest target has for it.
  Real reach() const { return std::fabs(value) + error[kHonest]; }

  // Adds the rounding of a result whose inherited errors are in place.
  Bounded& round(const BySide<Real>& relative) {
    if (!std::isfinite(value)) {
      // Whether such a result is NaN or Inf depends on the order of evaluation.
      error = {};
      circumstances |= kMayBeNonfinite;
      return *this;
    }
    // In this order, the next operation waits least for the errors.
    for (const Side side : kSides) {
      error[side] = error[side] * (1 + relative[side]) +
                    (relative[side] * std::fabs(value) + precision->underflow[side]);
    }
    if (reach() > precision->largest) circumstances |= precision->on_overflow;
    return *this;
  }

  friend Bounded operator-(Bounded x) {
    x.value = -x.value;
    return x;
  }

  friend Bounded operator+(const Bounded& x, const Bounded& y) {
    Bounded sum{x.value + y.value, {}, x.circumstances | y.circumstances, x.precision};
    for (const Side side : kSides) sum.error[side] = x.error[side] + y.error[side];
    return x.is_zero() || y.is_zero() ? sum : sum.round(x.precision->roundoff);
  }

  friend Bounded operator-(const Bounded& x, const Bounded& y) { return x + -y; }

  friend Bounded operator*(const Bounded& x, const Bounded& y) {
    Bounded product{x.value * y.value, {}, x.circumstances | y.circumstances, x.precision};
    if (product.value == 0 && (x.is_zero() || y.is_zero())) return product;
    for (const Side side : kSides) {
      product.error[side] =
          std::fabs(x.value) * y.error[side] + (std::fabs(y.value) + y.error[side]) * x.error[side];
    }
    return product.round(x.precision->roundoff);
  }
};

template <class Real>
constexpr Real kUnbounded = std::numeric_limits<Real>::infinity();

// The circumstances of a function of x that maps Inf to a finite number, which then means nothing.
constexpr unsigned after_absorbing(unsigned circumstances, bool is_nan) {
  return (circumstances & kMayBeNonfinite) != 0 && !is_nan ? circumstances | kUnspecified : circumstances;
}

template <class Real>
Bounded<Real> operator/(const Bounded<Real>& x, const Bounded<Real>& y) {
  const Precision<Real>& precision = *x.precision;
  Bounded<Real> quotient{x.value / y.value,
                         {},
                         x.circumstances | after_absorbing(y.circumstances, std::isnan(y.value)),
                         &precision};
  if (std::fabs(y.value) - y.error[kHonest] <= 2 / precision.largest)
    quotient.circumstances |= kMayBeNonfinite;
  if (x.is_zero() && quotient.value == 0) return quotient;
  for (const Side side : kSides) {
    const Real lowest = std::fabs(y.value) - y.error[side];
    // The reciprocal of a huge number is subnormal.
    quotient.error[side] = lowest > 0 ? (x.error[side] + std::fabs(quotient.value) * y.error[side]) / lowest +
                                            std::fabs(x.value) * precision.underflow[side]
                                      : kUnbounded<Real>;
  }
  return quotient.round(precision.division);
}

template <class Real>
Bounded<Real> exp(const Bounded<Real>& x) {
  const Precision<Real>& precision = *x.precision;
  Bounded<Real> power{
      std::exp(x.value), {}, after_absorbing(x.circumstances, std::isnan(x.value)), &precision};
  for (const Side side : kSides) {
    // Many kernels compute exp2(x * log2(e)), which rounds the constant and the product.
    const Real slip =
        x.error[side] + (side == kScreen ? 0 : 3 * precision.roundoff[side] * std::fabs(x.value));
    // The limit in ULP holds among subnormal results too.
    power.error[side] = (slip <= 1 ? power.value * slip * (1 + slip) : std::exp(x.value + slip)) +
                        precision.library_underflow[side];
  }
  return power.round(precision.library);
}

template <class Real>
Bounded<Real> log(const Bounded<Real>& x) {
  const Precision<Real>& precision = *x.precision;
  Bounded<Real> logarithm{std::log(x.value), {}, x.circumstances, &precision};
  for (const Side side : kSides) {
    const Real lowest = x.value - x.error[side];
    logarithm.error[side] = lowest > 0 ? x.error[side] / lowest : kUnbounded<Real>;
    if (side != kScreen && precision.contract.all_approximate())
      logarithm.error[side] += intrinsic::kLogAbsolute;
  }
  return logarithm.round(precision.library);
}

// The target's own x is taken not to be negative unless the true one is.
template <class Real>
Bounded<Real> sqrt(const Bounded<Real>& x) {
  Bounded<Real> root{std::sqrt(x.value), {}, x.circumstances, x.precision};
  if (x.is_zero()) return root;
  for (const Side side : kSides)
    root.error[side] = x.error[side] < x.value ? x.error[side] / root.value : std::sqrt(x.error[side]);
  return root.round(x.precision->library);
}

}  // namespace ulpfuzz
