// Roots and quotients, and their budgets.
#pragma once

#include "reference/bounds/elementwise_function.hpp"
#include "reference/bounds/intrinsic_bounds.hpp"

namespace ulpfuzz::ops {

struct Sqrt {
  ULPFUZZ_PORTABLE static auto value(auto x, auto /*y*/) { return sqrt(x); }
  template <class Real>
  ULPFUZZ_PORTABLE static Bound<Real> bound(const Arithmetic<Real>& math, Point<Real> at) {
    return {math.result(at.value, math.approximate ? intrinsic::kSqrtUlps : math.ulp_limit), true, 0.5};
  }
};

struct Rsqrt {
  ULPFUZZ_PORTABLE static auto value(auto x, auto /*y*/) { return 1 / sqrt(x); }
  ULPFUZZ_PORTABLE static auto bound(const auto& math, auto at) { return math.library_call(at.value); }
};

struct Div {
  ULPFUZZ_PORTABLE static auto value(auto x, auto y) { return x / y; }
  template <class Real>
  ULPFUZZ_PORTABLE static Bound<Real> bound(const Arithmetic<Real>& math, Point<Real> at) {
    if (!math.approximate) return {math.result(at.value, math.ulp_limit), true, 0.5};
    const bool reciprocal_underflows = std::isfinite(at.y) && std::fabs(at.y) > 0x1p126;
    return {math.result(at.value, intrinsic::kDivideUlps), !reciprocal_underflows};
  }
};

}  // namespace ulpfuzz::ops
