#include "reference/op/precise.hpp"

#include <boost/math/constants/constants.hpp>
#include <boost/math/special_functions/erf.hpp>
#include <boost/multiprecision/cpp_bin_float.hpp>
#include <new>
#include <numeric>
#include <vector>

#include "core/parallel.hpp"

namespace ulpfuzz {
namespace mp = boost::multiprecision;

using Big = mp::cpp_bin_float_50;

struct PreciseAccess {
  static_assert(sizeof(Big) <= sizeof(Precise::storage_) && alignof(Big) <= alignof(Precise));
  static_assert(std::is_trivially_destructible_v<Big>);

  static const Big& get(const Precise& x) {
    return *std::launder(reinterpret_cast<const Big*>(x.storage_.data()));
  }
  static void put(Precise& x, const Big& value) { new (x.storage_.data()) Big(value); }
};

namespace {

// exp of this is far outside long double's range, and far inside Big's.
constexpr int kHugeExponent = 1'000'000;

const Big& big(const Precise& x) { return PreciseAccess::get(x); }

Precise wrap(const Big& value) {
  Precise result;
  PreciseAccess::put(result, value);
  return result;
}

// sin(x + turns * pi/2). The largest double needs pi to over 1,100 bits, so the reduction is done wider.
Big shifted_sine(const Big& x, int turns) {
  using Wide = mp::number<mp::cpp_bin_float<400>, mp::et_off>;
  static const Wide half_pi = boost::math::constants::half_pi<Wide>();
  const Wide quadrants = round(Wide(x) / half_pi);
  const Big rest(Wide(x) - quadrants * half_pi);
  const int quadrant = (Wide(quadrants - 4 * floor(quadrants / 4)).convert_to<int>() + turns) % 4;
  const Big value = quadrant % 2 == 0 ? Big(sin(rest)) : Big(cos(rest));
  return quadrant < 2 ? value : Big(-value);
}

}  // namespace

// NOLINTBEGIN(cppcoreguidelines-pro-type-member-init): `put` constructs the storage
Precise::Precise(int value) { PreciseAccess::put(*this, Big(value)); }
Precise::Precise(double value) { PreciseAccess::put(*this, Big(value)); }
Precise::Precise(long double value) { PreciseAccess::put(*this, Big(value)); }
Precise::Precise(const Precise& other) { PreciseAccess::put(*this, big(other)); }
// NOLINTEND(cppcoreguidelines-pro-type-member-init)

Precise& Precise::operator=(const Precise& other) {
  if (this != &other) PreciseAccess::put(*this, big(other));
  return *this;
}

long double Precise::rounded() const { return big(*this).convert_to<long double>(); }
std::string Precise::text(int digits) const { return big(*this).str(digits); }

Precise operator-(const Precise& x) { return wrap(-big(x)); }
Precise operator+(const Precise& x, const Precise& y) { return wrap(big(x) + big(y)); }
Precise operator-(const Precise& x, const Precise& y) { return wrap(big(x) - big(y)); }
Precise operator*(const Precise& x, const Precise& y) { return wrap(big(x) * big(y)); }
Precise operator/(const Precise& x, const Precise& y) { return wrap(big(x) / big(y)); }
bool operator<(const Precise& x, const Precise& y) { return big(x) < big(y); }

Precise sqrt(const Precise& x) { return wrap(mp::sqrt(big(x))); }
Precise log(const Precise& x) { return wrap(mp::log(big(x))); }
Precise sin(const Precise& x) { return wrap(shifted_sine(big(x), 0)); }
Precise cos(const Precise& x) { return wrap(shifted_sine(big(x), 1)); }

Precise exp(const Precise& x) {
  if (abs(big(x)) > kHugeExponent) return big(x) < 0 ? 0.0 : std::numeric_limits<double>::infinity();
  return wrap(mp::exp(big(x)));
}

Precise pow(const Precise& x, const Precise& y) {
  if (big(x) < 0 && floor(big(y)) != big(y)) return std::numeric_limits<double>::quiet_NaN();
  const Precise magnitude = exp(y * log(wrap(abs(big(x)))));
  const Big half = big(y) / 2;
  return big(x) < 0 && floor(half) != half ? -magnitude : magnitude;
}

Precise tanh(const Precise& x) {
  if (abs(big(x)) > 100) return big(x) < 0 ? -1 : 1;
  return wrap(mp::tanh(big(x)));
}

Precise erf(const Precise& x) {
  if (abs(big(x)) > 100) return big(x) < 0 ? -1 : 1;
  return wrap(boost::math::erf(big(x)));
}

Precise erfc(const Precise& x) {
  if (abs(big(x)) > 1000) return big(x) < 0 ? 2 : 0;
  return wrap(boost::math::erfc(big(x)));
}

Precise precise_sum(Index count, const std::function<Precise(Index)>& term) {
  constexpr Index kTermsPerPiece = 4096;
  std::vector<Precise> pieces(static_cast<std::size_t>(ceil_div(count, kTermsPerPiece)));
  parallel_for(count, kTermsPerPiece, [&](Index first, Index length) {
    Big sum = 0;
    for (Index i = first; i < first + length; ++i) sum += big(term(i));
    pieces[first / kTermsPerPiece] = wrap(sum);
  });
  return std::accumulate(pieces.begin(), pieces.end(), Precise());
}

}  // namespace ulpfuzz
