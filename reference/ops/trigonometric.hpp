// The sine and the cosine, and their budgets.
#pragma once

#include <numbers>
#include "reference/bounds/elementwise_function.hpp"
#include "reference/bounds/intrinsic_bounds.hpp"

namespace ulpfuzz::ops {

template <class Real>
ULPFUZZ_PORTABLE Bound<Real> periodic_bound(const Arithmetic<Real>& math, Point<Real> at,
                                            double intrinsic_error) {
  if (!math.all_approximate) return math.library_call(at.value);
  return {intrinsic_error, !(std::fabs(at.x) > std::numbers::pi)};
}

struct Sin {
  ULPFUZZ_PORTABLE static auto value(auto x, auto /*y*/) { return sin(x); }
  ULPFUZZ_PORTABLE static auto bound(const auto& math, auto at) {
    return periodic_bound(math, at, intrinsic::kSinAbsolute);
  }
};

struct Cos {
  ULPFUZZ_PORTABLE static auto value(auto x, auto /*y*/) { return cos(x); }
  ULPFUZZ_PORTABLE static auto bound(const auto& math, auto at) {
    return periodic_bound(math, at, intrinsic::kCosAbsolute);
  }
};

}  // namespace ulpfuzz::ops
