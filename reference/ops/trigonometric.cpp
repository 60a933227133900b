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
  template <class Real>
  static Real value(Real x, Real /*y*/) {
    return sin(x);
  }
  template <class Real>
  static Bound<Real> bound(const Arithmetic<Real>& math, Point<Real> at) {
    return periodic_bound(math, at, intrinsic::kSinAbsolute);
  }
};

struct Cos {
  template <class Real>
  static Real value(Real x, Real /*y*/) {
    return cos(x);
  }
  template <class Real>
  static Bound<Real> bound(const Arithmetic<Real>& math, Point<Real> at) {
    return periodic_bound(math, at, intrinsic::kCosAbsolute);
  }
};

const OpRegistration kSin = register_elementwise<Sin>({"sin", "out = sin x"});
const OpRegistration kCos = register_elementwise<Cos>({"cos", "out = cos x"});

}  // namespace
}  // namespace ulpfuzz
