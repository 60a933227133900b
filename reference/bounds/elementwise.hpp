// Makes an Op from one function of one or two numbers. The function is a struct with:
//   template <class Real> static Real value(Real x, Real y);              the true result
//   template <class Real> static Bound<Real> bound(const Arithmetic<Real>&, Point<Real>);
// `value` serves double, long double and Precise. `bound` sees 0 in place of a NaN or Inf result.
#pragma once

#include "reference/op/op.hpp"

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
  Real intermediate(Real value, Real ulps) const { return (ulps + Real{0.5}) * spacing(value, ulps); }

  // The same for the final result. The judge adds the rounding to the output's dtype itself, so that half ULP
  // is counted here only if the result is rounded twice.
  Real result(Real value, Real ulps) const {
    return rounds_again_ ? intermediate(value, ulps) : ulps * spacing(value, ulps);
  }

  // The result of one call of the target's math library.
  Bound<Real> library_call(Real value) const { return {result(value, ulp_limit)}; }

  bool approximate;
  bool all_approximate;
  Real ulp_limit;
  Real roundoff;
  Real largest;

 private:
  // Just below a power of two, the steps upwards are already the wider ones.
  Real spacing(Real value, Real ulps) const { return spacing_.at(value * (1 + 2 * (ulps + 1) * roundoff)); }

  Spacing spacing_;
  bool rounds_again_;
};

template <class Function>
struct ElementwiseReferences {
  template <class Real>
  class Of final : public FastReference<Real> {
   public:
    Of(const Tensors& inputs, const Contract& contract)
        : x_(inputs.front()),
          y_(inputs[inputs.size() - 2]),
          arithmetic_(contract, inputs.back().dtype),
          flushed_below_(contract.flush_to_zero ? min_normal(contract.compute) : 0) {}

    void expect_columns(int /*operand*/, Index first, Index count,
                        ExpectedColumns<Real> columns) const override {
      std::vector<double> xs(static_cast<std::size_t>(count));
      std::vector<double> ys(xs.size());
      x_.read(first, xs);
      if (y_.data != x_.data) y_.read(first, ys);
      for (Index i = 0; i < count; ++i) {
        Expected<Real> expected = expect_at(xs[i], ys[i]);
        if (flushed_below_ > 0) allow_flushing(xs[i], ys[i], expected);
        columns.set(i, expected);
      }
    }

    Index batch_size() const override { return kCachedBatch; }

    Precise exact(int /*operand*/, Index position) const override {
      const double x = x_.at_position(position);
      const double y = y_.at_position(position);
      // At zeros and infinities IEEE 754 defines the result, and the fast reference has it exactly.
      if (x == 0 || y == 0 || !std::isfinite(x) || !std::isfinite(y))
        return Function::value(Real{x}, Real{y});
      return Function::value(Precise(x), Precise(y));
    }

    double exact_cost() const override { return kPreciseFunctionCost; }

   private:
    [[gnu::always_inline]] Expected<Real> expect_at(Real x, Real y) const {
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
    void allow_flushing(Real x, Real y, Expected<Real>& expected) const {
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

    TensorView x_;
    TensorView y_;  // the same as x_ for a function of one number
    Arithmetic<Real> arithmetic_;
    Real flushed_below_;
  };
};

struct ElementwiseSpec {
  std::string name;
  std::string summary;
  bool binary = false;
  bool usually_positive = false;  // of x, the first operand
};

OpSchema elementwise_schema(const ElementwiseSpec& spec);

template <class Function>
class ElementwiseOp final : public Op {
 public:
  explicit ElementwiseOp(const ElementwiseSpec& spec) : Op(elementwise_schema(spec)) {}

  Reference reference(const Case& /*test_case*/, const Tensors& inputs,
                      const Contract& contract) const override {
    return make_reference<ElementwiseReferences<Function>::template Of>(inputs, contract);
  }
};

template <class Function>
OpRegistration register_elementwise(const ElementwiseSpec& spec) {
  return OpRegistration(std::make_unique<ElementwiseOp<Function>>(spec));
}

}  // namespace ulpfuzz
