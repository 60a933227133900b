#include "reference/bounds/elementwise.hpp"
#include "reference/bounds/intrinsic_bounds.hpp"

namespace ulpfuzz {
namespace {

struct Sqrt {
  static auto value(auto x, auto /*y*/) { return sqrt(x); }
  template <class Real>
  static Bound<Real> bound(const Arithmetic<Real>& math, Point<Real> at) {
    return {math.result(at.value, math.approximate ? intrinsic::kSqrtUlps : math.ulp_limit), true, 0.5};
  }
};

struct Rsqrt {
  static auto value(auto x, auto /*y*/) { return 1 / sqrt(x); }
  static auto bound(const auto& math, auto at) { return math.library_call(at.value); }
};

struct Div {
  static auto value(auto x, auto y) { return x / y; }
  template <class Real>
  static Bound<Real> bound(const Arithmetic<Real>& math, Point<Real> at) {
    if (!math.approximate) return {math.result(at.value, math.ulp_limit), true, 0.5};
    const bool reciprocal_underflows = std::isfinite(at.y) && std::fabs(at.y) > 0x1p126;
    return {math.result(at.value, intrinsic::kDivideUlps), !reciprocal_underflows};
  }
};

const OpRegistration kSqrt =
    register_elementwise<Sqrt>({.name = "sqrt", .summary = "out = sqrt(x)", .usually_positive = true});
const OpRegistration kRsqrt =
    register_elementwise<Rsqrt>({.name = "rsqrt", .summary = "out = 1 / sqrt(x)", .usually_positive = true});
const OpRegistration kDiv =
    register_elementwise<Div>({.name = "div", .summary = "out = x / y", .binary = true});

}  // namespace
}  // namespace ulpfuzz
