// Powers and logarithms, and their budgets.
#pragma once

#include "reference/bounds/elementwise_function.hpp"
#include "reference/bounds/intrinsic_bounds.hpp"

namespace ulpfuzz::ops {

struct Exp {
  ULPFUZZ_PORTABLE static auto value(auto x, auto /*y*/) { return exp(x); }
  template <class Real>
  ULPFUZZ_PORTABLE static Bound<Real> bound(const Arithmetic<Real>& math, Point<Real> at) {
    if (!math.approximate) return math.library_call(at.value);
    return {math.result(at.value, intrinsic::exp_ulps(at.x))};
  }
};

struct Log {
  ULPFUZZ_PORTABLE static auto value(auto x, auto /*y*/) { return log(x); }
  template <class Real>
  ULPFUZZ_PORTABLE static Bound<Real> bound(const Arithmetic<Real>& math, Point<Real> at) {
    if (!math.all_approximate) return math.library_call(at.value);
    return {intrinsic::is_near_one(at.x) ? intrinsic::kLogAbsolute
                                         : math.result(at.value, intrinsic::kLogUlps)};
  }
};

struct Pow {
  ULPFUZZ_PORTABLE static auto value(auto x, auto y) { return pow(x, y); }

  // The approximate form is exp2(y * log2(x)): an absolute error in that exponent is a relative one in the
  // result.
  template <class Real>
  ULPFUZZ_PORTABLE static Bound<Real> bound(const Arithmetic<Real>& math, Point<Real> at) {
    if (!math.all_approximate) return math.library_call(at.value);
    if (!(at.x > 0) || !std::isfinite(at.x) || !std::isfinite(at.y))
      return {math.result(at.value, math.ulp_limit), false};
    const Real logarithm = std::log2(at.x);
    const Real log_error = intrinsic::is_near_one(at.x) ? intrinsic::kLog2Absolute
                                                        : math.intermediate(logarithm, intrinsic::kLog2Ulps);
    const Real exponent_error =
        std::fabs(at.y) * (log_error + math.roundoff * (std::fabs(logarithm) + log_error));
    const Real highest = std::exp2(at.y * logarithm + exponent_error);
    // Once the exponent is uncertain by a whole binade, the formula's result means nothing.
    if (exponent_error > 1 && highest > 0 &&
        std::exp2(at.y * logarithm - exponent_error) < 2 * math.largest) {
      return {math.result(at.value, math.ulp_limit), false};
    }
    const Real spread = exponent_error > 1 ? 0 : at.value * (std::exp2(exponent_error) - 1);
    return {spread + math.intermediate(at.value + spread, intrinsic::kExp2Ulps)};
  }
};

}  // namespace ulpfuzz::ops
