// The two arithmetics that a formula is written for: BoundedMath is the fast reference, and PreciseMath the
// multiprecision one. Beside plain operations they have allowances, which widen the error bounds to cover
// other sound ways to compute the same formula.
#pragma once

#include "reference/bounds/formula/line.hpp"
#include "reference/bounds/formula/sums.hpp"

namespace ulpfuzz {

// For formulas to call unqualified, beside the overloads for Precise and Bounded.
using std::erf, std::tanh;

constexpr double kPreciseExpCost = 30'000;  // nanoseconds

template <class Number>
struct Moments {
  Number mean;
  Number variance;  // biased
};

// For double and long double. `kScreens` is for the screen, whose objects hold no pointer into the host's
// memory.
template <class Real, bool kScreens = false>
class BoundedMath {
 public:
  using Number = Bounded<Real>;
  using Size = Real;  // a magnitude, for allowances
  using Sum = BoundedSum<Real, kScreens>;
  static constexpr bool kIsPrecise = false;
  static constexpr bool kIsScreen = kScreens;
  static constexpr bool kIsHot = std::is_same_v<Real, double>;  // worth inlining whole formulas for

  // Its numbers point into it, so it must not move while they are in use.
  BoundedMath(const Contract& contract, const Tensors& inputs);

  ULPFUZZ_PORTABLE const Contract& contract() const { return precision_.contract; }

  ULPFUZZ_PORTABLE Number exactly(double value) const { return {value, {}, 0, &precision_}; }
  ULPFUZZ_PORTABLE Number input(double value) const {
    return loses_inputs_ ? converted(value) : exactly(value);
  }

  // An attribute or a count, which the target rounds.
  ULPFUZZ_PORTABLE Number scalar(double value) const;
  ULPFUZZ_PORTABLE Number scalar(Index count) const { return scalar(static_cast<double>(count)); }

  // A constant that no double holds, as the sum of two.
  ULPFUZZ_PORTABLE Number constant(double high, double low) const;

  // The product of two inputs, exact if it fits.
  ULPFUZZ_PORTABLE Number product(double x, double y) const;

  // e^(x - shift): exactly 1 at the shift and 0 at -Inf, and a difference that overflows does no harm.
  ULPFUZZ_PORTABLE Number shifted_exp(const Number& x, double shift) const;

  // One call of the math library. `function` serves Real and Precise.
  template <class Function>
  ULPFUZZ_PORTABLE Number call(Function function, double x, double approximate_error = 0) const {
    Number result{function(static_cast<Real>(x)), {}, 0, &precision_};
    for (const BoundKind bound : target_bounds())
      result.error[bound] = contract().all_approximate() ? approximate_error * std::fabs(result.value) : 0;
    result.error[kFast] = 2 * kFastRoundoff<Real> * std::fabs(result.value);
    return result.round(precision_.library);
  }

  // 1 / sqrt(variance + eps), where the target's variance is never negative unless the true one is.
  ULPFUZZ_PORTABLE_NOINLINE Number inverse_deviation(const Number& variance, double eps) const;

  ULPFUZZ_PORTABLE Sum sum(Honest honest) const { return {precision_, honest, precision_.on_overflow}; }

  // For a sum that can overflow long before the result does.
  ULPFUZZ_PORTABLE Sum scalable_sum() const { return {precision_, Honest::in_blocks, kAvoidableOverflow}; }
  ULPFUZZ_PORTABLE_NOINLINE Number sum_of_squares(const Line& values) const;
  ULPFUZZ_PORTABLE_NOINLINE Moments<Number> moments(const Line& values) const;

  // The allowances.

  ULPFUZZ_PORTABLE Size size(const Number& x) const { return x.reach(); }
  ULPFUZZ_PORTABLE unsigned flags(const Number& x) const { return x.flags; }
  ULPFUZZ_PORTABLE double rough(const Number& x) const { return static_cast<double>(x.value); }

  // Allows further roundings, of intermediates whose magnitudes add up to this.
  ULPFUZZ_PORTABLE Number rounded_at(Number x, Size magnitude) const {
    if (!std::isfinite(x.value)) return x;
    for (const BoundKind bound : target_bounds()) x.error[bound] += precision_.roundoff[bound] * magnitude;
    return x;
  }

  // Allows a form with an intermediate of up to this magnitude, which may overflow where this form does not.
  ULPFUZZ_PORTABLE Number by_way_of(Number x, Size magnitude) const {
    if (std::isfinite(x.value) && magnitude > precision_.largest) x.flags |= precision_.on_overflow;
    return x;
  }

  // Allows x's factors to be multiplied in any order. `span` is their product, with those below 1 left out.
  ULPFUZZ_PORTABLE Number in_any_order(Number x, Size span) const {
    if (!(2 * span < precision_.largest)) x.flags |= precision_.on_overflow;
    if (!std::isfinite(x.value) || x.is_zero()) return x;
    for (const BoundKind bound : target_bounds()) x.error[bound] += 4 * precision_.underflow[bound] * span;
    return x;
  }

  // Allows x to be rounded to this dtype on its way, perhaps after a division by up to `divisor`.
  ULPFUZZ_PORTABLE Number stored(const Number& x, DType dtype, Size divisor = 1) const {
    const Storage& storage = storages_[row_of(dtype)];
    return rounded_to(x, storage, storage.smallest_normal * divisor);
  }

  // Allows x to be rounded to the contract's input format, as a factor of a matrix product is.
  ULPFUZZ_PORTABLE Number factor(const Number& x) const {
    return rounded_to(x, factors_, factors_.smallest_normal);
  }

  // A running sum of `terms` terms may be rescaled, by a factor from the math library, at each new maximum.
  ULPFUZZ_PORTABLE_NOINLINE Number rescaled(Number total, Index terms) const;

  // Allows either of two forms of one value, by taking the larger of their errors.
  ULPFUZZ_PORTABLE Number either(Number x, const Number& other) const;

  ULPFUZZ_PORTABLE Number with(Number x, unsigned flags) const {
    x.flags |= flags;
    return x;
  }

  // Allows a result below the reciprocal of the largest number to become zero.
  ULPFUZZ_PORTABLE Number may_vanish(Number x) const {
    for (const BoundKind bound : target_bounds())
      x.error[bound] += lesser(std::fabs(x.value), 2 / precision_.largest);
    return x;
  }

 private:
  struct Storage {
    bool is_exact;  // for every number of the compute format
    Real roundoff;
    Real smallest_normal;
    Real largest;
  };

  ULPFUZZ_PORTABLE Number rounded_to(Number x, const Storage& storage, Real coarse_below) const;
  ULPFUZZ_PORTABLE Number converted(double value) const;
  ULPFUZZ_PORTABLE bool fits_compute(double normal) const;

  Precision<Real> precision_;
  bool loses_inputs_;
  double smallest_normal_;
  double largest_compute_;
  int compute_precision_;
  std::array<Storage, std::size(kDTypes)> storages_{};
  Storage factors_{.is_exact = true};
};

using ScreenMath = BoundedMath<double, true>;

class PreciseMath {
 public:
  using Number = Precise;
  using Size = double;
  static constexpr bool kIsPrecise = true;
  static constexpr bool kIsScreen = false;
  static constexpr bool kIsHot = false;

  class Sum {
   public:
    void add(const Precise& term) { total_ = total_ + term; }
    void add_weighted(const Precise& weight, const Precise& factor) { add(weight * factor); }
    void allow_running_mean() {}
    Precise total() const { return total_; }
    static Size reach() { return 0; }

   private:
    Precise total_;
  };

  PreciseMath(const Contract& contract, const Tensors& /*inputs*/) : contract_(contract) {}

  const Contract& contract() const { return contract_; }

  Precise exactly(double value) const { return value; }
  Precise input(double value) const { return value; }
  Precise scalar(double value) const { return value; }
  Precise scalar(Index count) const { return static_cast<long double>(count); }
  Precise constant(double high, double low) const { return Precise(high) + low; }
  Precise product(double x, double y) const { return Precise(x) * y; }
  Precise shifted_exp(const Precise& x, double shift) const { return exp(x - shift); }
  template <class Function>
  Precise call(Function function, double x, double /*approximate_error*/ = 0) const {
    return function(Precise(x));
  }
  Precise inverse_deviation(const Precise& variance, double eps) const { return 1 / sqrt(variance + eps); }
  Sum sum(Honest /*honest*/) const { return {}; }
  Sum scalable_sum() const { return {}; }
  Precise sum_of_squares(const Line& values) const;
  Moments<Precise> moments(const Line& values) const;

  Size size(const Precise& /*x*/) const { return 0; }
  unsigned flags(const Precise& /*x*/) const { return 0; }
  double rough(const Precise& x) const { return static_cast<double>(x.rounded()); }
  Precise rounded_at(const Precise& x, Size /*magnitude*/) const { return x; }
  Precise by_way_of(const Precise& x, Size /*magnitude*/) const { return x; }
  Precise in_any_order(const Precise& x, Size /*span*/) const { return x; }
  Precise stored(const Precise& x, DType /*dtype*/, Size /*divisor*/ = 1) const { return x; }
  Precise factor(const Precise& x) const { return x; }
  Precise rescaled(const Precise& total, Index /*terms*/) const { return total; }
  Precise either(const Precise& x, const Precise& /*other*/) const { return x; }
  Precise with(const Precise& x, unsigned /*flags*/) const { return x; }
  Precise may_vanish(const Precise& x) const { return x; }

 private:
  Contract contract_;
};

// The `span` of some factors, for `in_any_order`.
template <class Size, class... Factors>
ULPFUZZ_PORTABLE Size span_of(Factors... factors) {
  return (greater<Size>(1, std::fabs(static_cast<Size>(factors))) * ...);
}

}  // namespace ulpfuzz
