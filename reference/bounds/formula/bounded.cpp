#include "reference/bounds/formula/bounded.hpp"

namespace ulpfuzz {
namespace {

constexpr double kFastLibraryUlps = 2;

}  // namespace

template <class Real>
Precision<Real>::Precision(const Contract& declared)
    : contract(declared),
      largest(std::min(max_finite(declared.compute), max_finite(declared.accumulator))),
      on_overflow(declared.truncates() ? kUnspecified : kMayBeNonfinite) {
  const Real unit = unit_roundoff(declared.compute, declared.rounding);
  const auto lost = static_cast<Real>(
      std::max(declared.underflow_error(declared.compute), declared.underflow_error(declared.accumulator)));
  // One ULP is at most two roundoffs, and the limit counts from the correctly rounded result.
  const auto relative = [](Real ulps, Real each) { return (2 * ulps + 1) * each; };
  const Real function = relative(
      declared.all_approximate() ? std::max(declared.ulp_limit, intrinsic::kLogUlps) : declared.ulp_limit,
      unit);
  const Real quotient = relative(declared.approximate ? intrinsic::kDivideUlps + 1 : 1, unit);
  // A function of a narrow format is worked out in a wider one, and rounded once.
  const Real usual_function = has_narrow_compute() ? std::min(function, relative(1, unit)) : function;
  roundoff = {kFastRoundoff<Real>, unit, unit};
  underflow = {kFastUnderflow<Real>, lost, lost};
  library = {relative(kFastLibraryUlps, kFastRoundoff<Real>), function, usual_function};
  division = {kFastRoundoff<Real>, quotient, quotient};
  for (const BoundKind bound : all_bounds())
    library_underflow[bound] = underflow[bound] * library[bound] / roundoff[bound];
}

template struct Precision<double>;
template struct Precision<long double>;

}  // namespace ulpfuzz
