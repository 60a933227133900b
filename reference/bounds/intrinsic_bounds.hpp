// What the CUDA Programming Guide says of the approximate intrinsics, for contracts that declare them.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/portable.hpp"

namespace ulpfuzz::intrinsic {

constexpr double kLogAbsolute = 0x1.8158p-22;  // 2^-21.41, rounded up; for x in [0.5, 2]
constexpr double kLogUlps = 3;
constexpr double kLog2Absolute = 0x1p-22;  // for x in [0.5, 2]
constexpr double kLog2Ulps = 2;
constexpr double kExp2Ulps = 2;
constexpr double kSinAbsolute = 0x1.8158p-22;  // 2^-21.41, for x in [-pi, pi]
constexpr double kCosAbsolute = 0x1.c0d3p-22;  // 2^-21.19, likewise
constexpr double kTanhRelative = 0x1p-11;
constexpr double kDivideUlps = 2;  // for |y| in [2^-126, 2^126]
constexpr double kSqrtUlps = 1;

template <class Real>
ULPFUZZ_PORTABLE bool is_near_one(Real x) {
  return x >= 0.5 && x <= 2;
}

// Past the cap the result is zero or infinite in every format.
template <class Real>
ULPFUZZ_PORTABLE Real exp_ulps(Real x) {
  return 2 + std::floor(std::min<Real>(1000, std::fabs(static_cast<Real>(1.173) * x)));
}

}  // namespace ulpfuzz::intrinsic
