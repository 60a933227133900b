// The sums of a square of dot products, which a block of GPU threads works out together on f64 tensor cores.
#pragma once

#include "reference/bounds/dot_products.hpp"
#include "reference/op/screen_program.hpp"

namespace ulpfuzz {

constexpr Index kTileSide = 64;
constexpr Index kTileTerms = 16;

// How to make an f32 of a float of up to 32 bits, and what it adds to a sum of magnitudes.
struct FactorFormat {
  FactorFormat(DType dtype, MagnitudeFloor of_magnitudes)
      : unused_bits(32 - 8 * static_cast<int>(size_of(dtype))),
        missing_exponent_bits(8 - format_of(dtype).exponent_bits),
        least_nonfinite(static_cast<std::uint32_t>(format_of(dtype).overflow_bits() << unused_bits >>
                                                   missing_exponent_bits)),
        scale(static_cast<float>(power_of_two(127 - format_of(dtype).bias()))),
        floor(of_magnitudes) {}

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
  ULPFUZZ_PORTABLE double decoded(const FactorFormat& format) const {
    constexpr std::uint32_t kSign = 1U << 31;
    const std::uint32_t bits = word_ >> (8 * skipped_) << format.unused_bits;
    const std::uint32_t magnitude = (bits & ~kSign) >> format.missing_exponent_bits;
    const auto finite = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) * format.scale);
    return std::bit_cast<float>((magnitude < format.least_nonfinite ? finite : magnitude | 0x7f800000) |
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

template <class Factors>
ULPFUZZ_PORTABLE DotSums<double> sum_in_order(const Factors& factors, const FactorFormat& left_format,
                                              const FactorFormat& right_format, Index batch, Index left,
                                              Index right) {
  const auto ones = factors.vector(true, batch, left);
  const auto others = factors.vector(false, batch, right);
  DotSums<double> sums;
  for (Index first = 0; first < factors.terms; first += kDotBlock) {
    double block = 0;
    for (Index term = first, end = lesser(first + kDotBlock, factors.terms); term < end;
         term += kLoadsAtOnce) {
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
    sums.peak = greater(sums.peak, std::fabs(sums.sum));
  }
  return sums;
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
// One warp adds a 16 x 4 matrix times a 4 x 8 one to `sums`. Lane 4 * g + t gives column t of rows g and g +
// 8, and row t of column g. It holds columns 2 * t and 2 * t + 1 of those two rows.
__device__ inline void multiply_add(double upper, double lower, double other, double (&sums)[4]) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
      : "d"(upper), "d"(lower), "d"(other));
#else
  for (int half = 0; half < 2; ++half) {
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(sums[2 * half]), "+d"(sums[2 * half + 1])
        : "d"(half == 0 ? upper : lower), "d"(other));
  }
#endif
}
#endif

template <class Factors>
struct ProductTile {
  // Every thread of the block calls it. `sums` are those of the batch.
  ULPFUZZ_PORTABLE void sum(int thread, DotSums<double>* sums) const {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    sum_on_tensor_cores(thread, sums);
#else
    for (Index number = thread; number < kTileSide * kTileSide; number += kScreenBlock) {
      const Index left = first_left + number / kTileSide;
      const Index right = first_right + number % kTileSide;
      if (left < factors.lefts && right < factors.rights)
        sums[left * factors.rights + right] =
            sum_in_order(factors, left_format, right_format, batch, left, right);
    }
#endif
  }

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  // Each of the 8 warps has 32 left vectors and 16 right ones, as 2 x 2 of `multiply_add`'s matrices.
  __device__ void sum_on_tensor_cores(int thread, DotSums<double>* sums) const {
    static_assert(kScreenBlock == 4 * kTileSide && kTileTerms == 16 && kDotBlock % kTileTerms == 0);
    // Values and magnitudes. The padding puts a warp's loads in different banks.
    __shared__ double2 staged[2][kTileSide][kTileTerms + 4];

    // Four threads load each vector. Past the edge they load the last one again, whose sums are not stored.
    const int t = thread % 4;
    const auto ones = factors.vector(true, batch, lesser(first_left + thread / 4, factors.lefts - 1));
    const auto others = factors.vector(false, batch, lesser(first_right + thread / 4, factors.rights - 1));
    const int row = thread / 32 / 4 * 32 + thread % 32 / 4;
    const int column = thread / 32 % 4 * 16;
    double block[4][4]{}, total[4][4]{}, peak[4][4]{}, magnitude[4][4]{}, squares[4][4]{};

    // `staged` has two halves. While one is summed the other is refilled, from loads that were begun a whole
    // round earlier.
    LoadedFactor loaded[2][kTileTerms / 4];
    const auto load = [&](int half, Index first) {
#pragma unroll
      for (int step = 2 * half; step < 2 * half + 2; ++step) {
        const Index term = first + 4 * step + t;
        loaded[0][step] = LoadedFactor(term < factors.terms ? ones.address(term) : nullptr);
        loaded[1][step] = LoadedFactor(term < factors.terms ? others.address(term) : nullptr);
      }
    };
    const auto refill = [&](int half, Index first) {
#pragma unroll
      for (int step = 2 * half; step < 2 * half + 2; ++step) {
        const double one = loaded[0][step].decoded(left_format);
        const double other = loaded[1][step].decoded(right_format);
        staged[0][thread / 4][4 * step + t] = {one, left_format.floor.magnitude_of(one)};
        staged[1][thread / 4][4 * step + t] = {other, right_format.floor.magnitude_of(other)};
      }
      load(half, first + kTileTerms);
      __syncthreads();
    };
    const auto sum_half = [&](int half) {
#pragma unroll
      for (int step = 2 * half; step < 2 * half + 2; ++step) {
#pragma unroll
        for (int part = 0; part < 4; ++part) {
          const double2 upper = staged[0][row + part / 2 * 16][4 * step + t];
          const double2 lower = staged[0][row + part / 2 * 16 + 8][4 * step + t];
          const double2 other = staged[1][column + part % 2 * 8 + thread % 32 / 4][4 * step + t];
          multiply_add(upper.x, lower.x, other.x, block[part]);
          multiply_add(upper.y, lower.y, other.y, magnitude[part]);
          multiply_add(upper.y * upper.y, lower.y * lower.y, other.y * other.y, squares[part]);
        }
      }
    };

    load(0, 0);
    load(1, 0);
    refill(0, 0);
    for (Index first = 0; first < factors.terms; first += kTileTerms) {
      sum_half(0);
      refill(1, first);
      sum_half(1);
      refill(0, first + kTileTerms);
      if ((first + kTileTerms) % kDotBlock != 0 && first + kTileTerms < factors.terms) continue;
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        total[i / 4][i % 4] += block[i / 4][i % 4];
        block[i / 4][i % 4] = 0;
        peak[i / 4][i % 4] = greater(peak[i / 4][i % 4], fabs(total[i / 4][i % 4]));
      }
    }
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const int part = i / 4;
      const Index left = first_left + row + part / 2 * 16 + i % 4 / 2 * 8;
      const Index right = first_right + column + part % 2 * 8 + 2 * t + i % 2;
      if (left < factors.lefts && right < factors.rights)
        sums[left * factors.rights + right] = {total[part][i % 4], magnitude[part][i % 4],
                                               squares[part][i % 4], peak[part][i % 4]};
    }
  }
#endif

  const Factors& factors;
  const FactorFormat& left_format;
  const FactorFormat& right_format;
  Index batch;
  Index first_left;
  Index first_right;
};

}  // namespace ulpfuzz
