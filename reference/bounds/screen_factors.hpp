// How the screen loads the factors of dot products, and sums one such product in a single thread.
#pragma once

#include "reference/bounds/dot_products.hpp"

namespace ulpfuzz {

constexpr std::uint32_t kF32Infinity = 0x7f800000;

// How to make an f32 of a float of up to 32 bits, and what it adds to a sum of magnitudes.
struct FactorFormat {
  FactorFormat(DType dtype, MagnitudeFloor of_magnitudes)
      : unused_bits(32 - 8 * static_cast<int>(size_of(dtype))),
        missing_exponent_bits(8 - format_of(dtype).exponent_bits),
        least_nonfinite(static_cast<std::uint32_t>(format_of(dtype).overflow_bits() << unused_bits >>
                                                   missing_exponent_bits)),
        scale(static_cast<float>(power_of_two(127 - format_of(dtype).bias()))),
        floor(of_magnitudes) {}

  // For the same factors once they are stored as f32.
  ULPFUZZ_PORTABLE FactorFormat widened() const {
    FactorFormat wide = *this;
    wide.unused_bits = wide.missing_exponent_bits = 0;
    wide.least_nonfinite = kF32Infinity;
    wide.scale = 1;
    return wide;
  }

  int unused_bits;
  int missing_exponent_bits;
  std::uint32_t least_nonfinite;
  float scale;
  MagnitudeFloor floor;
};

// A factor that is on its way from memory. A GPU would wait for each load in a branch on the dtype, so this
// loads the aligned 32 bits that hold it, and `decoded` picks it out later. Null stands for zero.
class LoadedFactor {
 public:
  LoadedFactor() = default;
  ULPFUZZ_PORTABLE explicit LoadedFactor(const std::byte* address)
      : skipped_(static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(address) % 4)) {
    if (address != nullptr) word_ = static_cast<std::uint32_t>(load_bits(DType::f32, address - skipped_, 0));
  }

  // Like `decode`, but with no branch.
  ULPFUZZ_PORTABLE float decoded(const FactorFormat& format) const {
    constexpr std::uint32_t kSign = 1U << 31;
    const std::uint32_t bits = word_ >> (8 * skipped_) << format.unused_bits;
    const std::uint32_t magnitude = (bits & ~kSign) >> format.missing_exponent_bits;
    const auto finite = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) * format.scale);
    return std::bit_cast<float>((magnitude < format.least_nonfinite ? finite : magnitude | kF32Infinity) |
                                (bits & kSign));
  }

 private:
  std::uint32_t word_ = 0;
  unsigned skipped_ = 0;
};

// So many loads of one vector are begun before the first is used.
constexpr int kLoadsAtOnce = 4;
using LoadedFactors = std::array<LoadedFactor, kLoadsAtOnce>;

// The terms `first`, `first + step`, ..., with zeros from `end` on.
template <class Vector>
ULPFUZZ_PORTABLE LoadedFactors load_factors(const Vector& vector, Index first, Index step, Index end) {
  LoadedFactors factors;
  for (int i = 0; i < kLoadsAtOnce; ++i)
    factors[i] = LoadedFactor(first + i * step < end ? vector.address(first + i * step) : nullptr);
  return factors;
}

// The sums of some consecutive terms. The running sum's extremes give its peak after any earlier terms.
struct DotPiece {
  ULPFUZZ_PORTABLE void append(const DotPiece& later) {
    lowest = lesser(lowest, sum + later.lowest);
    highest = greater(highest, sum + later.highest);
    sum += later.sum;
    magnitude += later.magnitude;
    squares += later.squares;
  }

  ULPFUZZ_PORTABLE DotSums<double> sums() const {
    return {sum, magnitude, squares, greater(highest, -lowest)};
  }

  double sum = 0;
  double magnitude = 0;
  double squares = 0;
  double lowest = 0;
  double highest = 0;
};

// `begin` is a multiple of kDotBlock.
template <class Factors>
ULPFUZZ_PORTABLE DotPiece sum_in_order(const Factors& factors, const FactorFormat& left_format,
                                       const FactorFormat& right_format, Index batch, Index left, Index right,
                                       Index begin, Index last_end) {
  const auto ones = factors.vector(true, batch, left);
  const auto others = factors.vector(false, batch, right);
  DotPiece sums;
  for (Index first = begin; first < last_end; first += kDotBlock) {
    double block = 0;
    for (Index term = first, end = lesser(first + kDotBlock, last_end); term < end; term += kLoadsAtOnce) {
      const LoadedFactors of_one = load_factors(ones, term, 1, end);
      const LoadedFactors of_other = load_factors(others, term, 1, end);
      for (int i = 0; i < kLoadsAtOnce; ++i) {
        const double one = of_one[i].decoded(left_format);
        const double other = of_other[i].decoded(right_format);
        const double one_size = left_format.floor.magnitude_of(one);
        const double other_size = right_format.floor.magnitude_of(other);
        block += one * other;
        sums.magnitude += one_size * other_size;
        sums.squares += (one_size * one_size) * (other_size * other_size);
      }
    }
    sums.sum += block;
    sums.lowest = lesser(sums.lowest, sums.sum);
    sums.highest = greater(sums.highest, sums.sum);
  }
  return sums;
}

}  // namespace ulpfuzz
