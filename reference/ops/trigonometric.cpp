#include <numbers>

#include "reference/bounds/elementwise.hpp"
#include "reference/bounds/intrinsic_bounds.hpp"

namespace ulpfuzz {
namespace {

template <class Real>
Bound<Real> periodic_bound(const Arithmetic<Real>& math, Point<Real> at, double intrinsic_error) {
  if (!math.all_approximate) return math.library_call(at.value);
  return {intrinsic_error, !(std::fabs(at.x) > std::numbers::pi)};
}

struct Sin {
  static auto value(auto x, auto /*y*/) { return sin(x); }
  static auto bound(const auto& math, auto at) { return periodic_bound(math, at, intrinsic::kSinAbsolute); }
};

struct Cos {
  static auto value(auto x, auto /*y*/) { return cos(x); }
  static auto bound(const auto& math, auto at) { return periodic_bound(math, at, intrinsic::kCosAbsolute); }
};

const OpRegistration kSin = register_elementwise<Sin>({"sin", "out = sin x"});
const OpRegistration kCos = register_elementwise<Cos>({"cos", "out = cos x"});

}  // namespace
}  // namespace ulpfuzz
