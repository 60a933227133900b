// The activation functions and their budgets.
#pragma once

#include "reference/bounds/elementwise_function.hpp"
#include "reference/bounds/intrinsic_bounds.hpp"

namespace ulpfuzz::ops {

struct Tanh {
  ULPFUZZ_PORTABLE static auto value(auto x, auto /*y*/) { return tanh(x); }
  template <class Real>
  ULPFUZZ_PORTABLE static Bound<Real> bound(const Arithmetic<Real>& math, Point<Real> at) {
    if (!math.all_approximate) return math.library_call(at.value);
    return {intrinsic::kTanhRelative * std::fabs(at.value)};
  }
};

struct Erf {
  ULPFUZZ_PORTABLE static auto value(auto x, auto /*y*/) { return erf(x); }
  ULPFUZZ_PORTABLE static auto bound(const auto& math, auto at) { return math.library_call(at.value); }
};

// The budget is that of 1 / (1 + exp(-x)), where the contract's ULP limit is exp's.
struct Sigmoid {
  ULPFUZZ_PORTABLE static auto value(auto x, auto /*y*/) {
    return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x));
  }
  template <class Real>
  ULPFUZZ_PORTABLE static Bound<Real> bound(const Arithmetic<Real>& math, Point<Real> at) {
    const Real exp_error =
        2 * math.roundoff * ((math.approximate ? intrinsic::exp_ulps(at.x) : math.ulp_limit) + Real{0.5});
    const Real denominator_error = exp_error * (1 - at.value) + math.roundoff;
    const Real division = math.intermediate(at.value, math.approximate ? intrinsic::kDivideUlps : 0);
    // Where exp(-x) overflows the result is 0, though the true value is a subnormal number.
    const Real lost = at.value * math.largest < 1 + 2 * exp_error ? at.value : 0;
    return {at.value * denominator_error / (1 - denominator_error) + division + lost};
  }
};

// The budget is that of x/2 * (1 + erf(x / sqrt 2)), as frameworks compute it; the ULP limit is erf's.
// For negative x that sum cancels, so the bound is relative to x and not to the result.
struct Gelu {
  template <class Real>
  ULPFUZZ_PORTABLE static Real value(Real x, Real /*y*/) {
    return x / 2 * erfc(-x / sqrt(Real(2)));
  }
  template <class Real>
  ULPFUZZ_PORTABLE static Bound<Real> bound(const Arithmetic<Real>& math, Point<Real> at) {
    // |erf| < 1 has steps of at most u, and two roundings of its argument move it by less than u.
    const Real sum_error = (math.ulp_limit + Real{1.5}) * math.roundoff;
    const Real budget = std::fabs(at.x) / 2 * sum_error + 3 * math.intermediate(at.value, 0) +
                        math.roundoff * std::fabs(at.value);
    return {budget, true, 8 + 2 * lesser<Real>(at.x * at.x, 1e5)};
  }
};

struct Relu {
  template <class Real>
  ULPFUZZ_PORTABLE static Real value(Real x, Real /*y*/) {
    return x < 0 ? Real(0) : x;
  }
  template <class Real>
  ULPFUZZ_PORTABLE static Bound<Real> bound(const Arithmetic<Real>& /*math*/, Point<Real> /*at*/) {
    return {0, true, 0};
  }
};

}  // namespace ulpfuzz::ops
