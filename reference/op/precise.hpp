// A 168-bit float from Boost.Multiprecision, in opaque storage so that only one source file compiles Boost.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <string>

#include "core/portable.hpp"

namespace ulpfuzz {

class Precise {
 public:
  // Implicit, so that one formula serves double, long double and Precise.
  Precise(int value = 0);      // NOLINT(google-explicit-constructor)
  Precise(double value);       // NOLINT(google-explicit-constructor)
  Precise(long double value);  // NOLINT(google-explicit-constructor)
  Precise(const Precise& other);
  Precise& operator=(const Precise& other);
  ~Precise() = default;

  long double rounded() const;
  std::string text(int digits) const;

 private:
  friend struct PreciseAccess;
  alignas(16) std::array<std::byte, 64> storage_;
};

Precise operator-(const Precise& x);
Precise operator+(const Precise& x, const Precise& y);
Precise operator-(const Precise& x, const Precise& y);
Precise operator*(const Precise& x, const Precise& y);
Precise operator/(const Precise& x, const Precise& y);
bool operator<(const Precise& x, const Precise& y);

// These take finite arguments. Results far outside the range of long double become 0 or infinity.
Precise sqrt(const Precise& x);
Precise exp(const Precise& x);
Precise log(const Precise& x);
Precise pow(const Precise& x, const Precise& y);
Precise sin(const Precise& x);
Precise cos(const Precise& x);
Precise tanh(const Precise& x);
Precise erf(const Precise& x);
Precise erfc(const Precise& x);

// term(0) + ... + term(count - 1), on all cores.
Precise precise_sum(Index count, const std::function<Precise(Index)>& term);

// Rough costs in nanoseconds, which decide how often the judge can afford to check the fast reference.
constexpr double kPreciseTermCost = 700;
constexpr double kPreciseFunctionCost = 100'000;

}  // namespace ulpfuzz
