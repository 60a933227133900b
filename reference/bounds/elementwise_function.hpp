// An elementwise function of one or two numbers, and its budget. It is a struct with these portable members:
//   template <class Real> static Real value(Real x, Real y);              the true result
//   template <class Real> static Bound<Real> bound(const Arithmetic<Real>&, Point<Real>);
// `value` serves double, long double and Precise. `bound` sees 0 in place of a NaN or Inf result.
#pragma once

#include "reference/op/screen_program.hpp"

namespace ulpfuzz {

// For `value` to call unqualified, beside the overloads for Precise.
using std::cos, std::erf, std::erfc, std::exp, std::log, std::pow, std::sin, std::sqrt, std::tanh;

template <class Real>
struct Point {
  Real x;
  Real y;
  Real value;
};

template <class Real>
struct Bound {
  Real budget;
  bool in_domain = true;
  Real fast_ulps = 8;  // the host's libm, and the formula's own roundings
};

// Error bounds in the contract's compute format.
template <class Real>
class Arithmetic {
 public:
  Arithmetic(const Contract& contract, DType output)
      : approximate(contract.approximate),
        all_approximate(contract.all_approximate()),
        ulp_limit(contract.ulp_limit),
        roundoff(unit_roundoff(contract.compute, contract.rounding)),
        largest(max_finite(contract.compute)),
        spacing_(format_of(contract.compute)),
        rounds_again_(output != contract.compute) {}

  // An intermediate that is at most `ulps` from the correctly rounded `value`.
  ULPFUZZ_PORTABLE Real intermediate(Real value, Real ulps) const {
    return (ulps + Real{0.5}) * spacing(value, ulps);
  }

  // The same for the final result. The judge adds the rounding to the output's dtype itself, so that half ULP
  // is counted here only if the result is rounded twice.
  ULPFUZZ_PORTABLE Real result(Real value, Real ulps) const {
    return rounds_again_ ? intermediate(value, ulps) : ulps * spacing(value, ulps);
  }

  // The result of one call of the target's math library.
  ULPFUZZ_PORTABLE Bound<Real> library_call(Real value) const { return {result(value, ulp_limit)}; }

  bool approximate;
  bool all_approximate;
  Real ulp_limit;
  Real roundoff;
  Real largest;

 private:
  // Just below a power of two, the steps upwards are already the wider ones.
  ULPFUZZ_PORTABLE Real spacing(Real value, Real ulps) const {
    return spacing_.at(value * (1 + 2 * (ulps + 1) * roundoff));
  }

  Spacing spacing_;
  bool rounds_again_;
};

template <class Function, class Real>
class ElementwiseBudget {
 public:
  ElementwiseBudget(const Contract& contract, DType output)
      : arithmetic_(contract, output),
        flushed_below_(contract.flush_to_zero ? min_normal(contract.compute) : 0) {}

  ULPFUZZ_PORTABLE Expected<Real> expect(Real x, Real y) const {
    Expected<Real> expected = expect_at(x, y);
    if (flushed_below_ > 0) allow_flushing(x, y, expected);
    return expected;
  }

 private:
  [[gnu::always_inline]] ULPFUZZ_PORTABLE Expected<Real> expect_at(Real x, Real y) const {
    const Real value = Function::value(x, y);
    const bool finite = std::isfinite(value);
    const Bound<Real> bound = Function::bound(arithmetic_, Point<Real>{x, y, finite ? value : 0});
    const unsigned flags = bound.in_domain ? 0U : kOutsideDomain;
    if (!finite) return {.value = value, .flags = flags};
    const Real ref_error =
        2 * bound.fast_ulps * kFastRoundoff<Real> * std::fabs(value) + kFastUnderflow<Real>;
    return within_budget(value, ref_error, bound.budget, flags);
  }

  // Either reading of a subnormal input is right, and so is zero for a subnormal result.
  ULPFUZZ_PORTABLE void allow_flushing(Real x, Real y, Expected<Real>& expected) const {
    const auto flushed = [&](Real value) { return std::fabs(value) < flushed_below_ ? value * 0 : value; };
    const auto is_flushed = [&](Real value) { return value != 0 && flushed(value) == 0; };
    if (is_flushed(x) || is_flushed(y)) {
      const Expected<Real> other = expect_at(flushed(x), flushed(y));
      expected.budget += std::fabs(other.value - expected.value) + other.budget;
      expected.flags |= other.flags | (std::isfinite(expected.budget) ? 0U : kUnspecified);
    }
    if (std::fabs(expected.value) < flushed_below_ + expected.budget) expected.budget += flushed_below_;
    expected.spike = expected.typical = expected.budget;
  }

  Arithmetic<Real> arithmetic_;
  Real flushed_below_;
};

template <class Function>
class ElementwiseScreen {
 public:
  using Constants = ElementwiseBudget<Function, double>;

  ULPFUZZ_PORTABLE ElementwiseScreen(const Constants& budget, const PlainCase& inputs,
                                     ScreenTables& /*tables*/, int /*variant*/)
      : budget_(budget), x_(inputs[0]), y_(inputs[1]), is_binary_(inputs.has_operand("y")) {}

  ULPFUZZ_PORTABLE Expected<double> expect(int /*operand*/, Index position) const {
    const Index row = position / x_.shape()[1];
    const Index column = position - row * x_.shape()[1];
    const auto element = [&](const TensorView& matrix) {
      const Axes& strides = matrix.geometry.strides;
      return load_value(matrix.dtype, matrix.data, row * strides[0] + column * strides[1]);
    };
    return budget_.expect(element(x_), is_binary_ ? element(y_) : 0);
  }

 private:
  const Constants& budget_;
  const TensorView& x_;
  const TensorView& y_;
  bool is_binary_;
};

}  // namespace ulpfuzz
