// The sums of a square of dot products, which a block of GPU threads works out together on f64 tensor cores.
#pragma once

#include <climits>

#include "reference/bounds/screen_factors.hpp"
#include "reference/op/screen_program.hpp"

namespace ulpfuzz {

constexpr Index kTileSide = 64;
constexpr Index kTileTerms = 16;

// A copy of all the vectors as f32, cut into chunks of kTileTerms terms and padded with zeros. Tiles then
// read whole cache lines, and decode nothing, whatever the operands' layouts and dtypes.
struct PackedFactors {
  struct alignas(16) Chunk {
    std::array<float, kTileTerms> terms;
  };

  struct Vector {
    ULPFUZZ_PORTABLE const std::byte* address(Index term) const {
      return reinterpret_cast<const std::byte*>(&first[term / kTileTerms * step].terms[term % kTileTerms]);
    }

    const Chunk* first;
    Index step;
  };

  ULPFUZZ_PORTABLE Vector vector(bool is_left, Index batch, Index number) const {
    const Index step = lefts + rights;
    return {chunks + batch * ceil_div(terms, kTileTerms) * step + (is_left ? 0 : lefts) + number, step};
  }

  const Chunk* chunks;  // by batch, then by place along the terms, then by vector, the left ones first
  Index lefts;
  Index rights;
  Index terms;
};

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
// Two terms of one vector.
using TermPair = double[2];

// One warp adds a 16 x 8 matrix times an 8 x 8 one to `sums`. Lane 4 * g + t gives columns t and t + 4 of
// rows g and g + 8, and those rows of column g. It holds columns 2 * t and 2 * t + 1 of rows g and g + 8.
__device__ inline void multiply_add(const TermPair& upper, const TermPair& lower, const TermPair& other,
                                    double (&sums)[4]) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, "
      "%1, %2, %3};"
      : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
      : "d"(upper[0]), "d"(lower[0]), "d"(upper[1]), "d"(lower[1]), "d"(other[0]), "d"(other[1]));
#else
#pragma unroll
  for (int quarter = 0; quarter < 4; ++quarter) {
    const int half = quarter % 2;
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(sums[2 * half]), "+d"(sums[2 * half + 1])
        : "d"((half == 0 ? upper : lower)[quarter / 2]), "d"(other[quarter / 2]));
  }
#endif
}
#endif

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
            sum_in_order(factors, left_format.widened(), right_format.widened(), batch, left, right, 0,
                         factors.terms)
                .sums();
    }
#endif
  }

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  // A warp's four left and two right vectors for each lane, with four terms of each.
  using Loaded = std::array<float4, 6>;

  // Twice the bits of the least float whose magnitude counts as it is.
  __device__ static std::uint32_t least_plain(const MagnitudeFloor& floor) {
    return 2 * greater(1U, __float_as_uint(__double2float_ru(greater(floor.floor, floor.flushed_below))));
  }

  // Whether each term adds its absolute value to the magnitudes, which then cost nothing to work out.
  __device__ static bool is_plain(const float4& terms, std::uint32_t least) {
    bool plain = true;
    for (const float term : {terms.x, terms.y, terms.z, terms.w}) {
      const std::uint32_t twice = 2 * __float_as_uint(term);
      plain &= twice - 1 >= least - 1 && twice < 2 * kF32Infinity;
    }
    return plain;
  }

  template <bool kIsPlain>
  __device__ void add_chunk(const Loaded& loaded, double (&sums)[4][4], double (&magnitudes)[4][4],
                            double (&squares)[4][4]) const {
#pragma unroll
    for (int step = 0; step < 2; ++step) {
      TermPair terms[6];
      const auto change = [&](auto to) {
#pragma unroll
        for (int i = 0; i < 12; ++i) terms[i / 2][i % 2] = to(i / 2, i % 2);
      };
      const auto add_to = [&](double(&totals)[4][4]) {
#pragma unroll
        for (int part = 0; part < 4; ++part)
          multiply_add(terms[part / 2 * 2], terms[part / 2 * 2 + 1], terms[4 + part % 2], totals[part]);
      };
      change([&](int i, int j) -> double {
        return step == 0 ? (j == 0 ? loaded[i].x : loaded[i].y) : (j == 0 ? loaded[i].z : loaded[i].w);
      });
      add_to(sums);
      change([&](int i, int j) {
        return kIsPlain ? fabs(terms[i][j])
                        : (i < 4 ? left_format : right_format).floor.magnitude_of(terms[i][j]);
      });
      add_to(magnitudes);
      change([&](int i, int j) { return terms[i][j] * terms[i][j]; });
      add_to(squares);
    }
  }

  // Each of the 8 warps has 32 left vectors and 16 right ones, as 2 x 2 of `multiply_add`'s matrices. Warps
  // share their loads only through the cache, so none waits for another.
  __device__ void sum_on_tensor_cores(int thread, DotSums<double>* sums) const {
    static_assert(kScreenBlock == 4 * kTileSide && kTileTerms == 16 && kDotBlock % kTileTerms == 0);
    const int t = thread % 4;
    const int g = thread % 32 / 4;
    const int row = thread / 32 / 4 * 32 + g;
    const int column = thread / 32 % 4 * 16;
    if (first_left + row - g >= factors.lefts || first_right + column >= factors.rights) return;

    // Past the edge a lane loads the last vector again, whose sums are not stored.
    const PackedFactors::Vector corner = factors.vector(true, batch, 0);
    const float4* places[6];
#pragma unroll
    for (int i = 0; i < 6; ++i) {
      const Index number =
          i < 4 ? lesser(first_left + row + 8 * i, factors.lefts - 1)
                : factors.lefts + lesser(first_right + column + 8 * (i - 4) + g, factors.rights - 1);
      places[i] = reinterpret_cast<const float4*>(corner.first + number) + t;
    }
    Loaded next;
    const auto load = [&] {
#pragma unroll
      for (int i = 0; i < 6; ++i) {
        next[i] = __ldg(places[i]);
        places[i] += 4 * corner.step;
      }
    };

    // The peaks change only once a block of terms, and there are no registers to spare.
    __shared__ double peak[16][kScreenBlock];
    double block[4][4]{}, total[4][4]{}, magnitude[4][4]{}, squares[4][4]{};
#pragma unroll
    for (int i = 0; i < 16; ++i) peak[i][thread] = 0;
    const std::uint32_t least_left = least_plain(left_format.floor);
    const std::uint32_t least_right = least_plain(right_format.floor);
    load();
    for (Index left_over = factors.terms; left_over > 0;) {
      for (int chunk = 0; chunk < kDotBlock / kTileTerms && left_over > 0; ++chunk) {
        const Loaded loaded = next;
        left_over -= kTileTerms;
        if (left_over > 0) load();
        bool plain = true;
#pragma unroll
        for (int i = 0; i < 6; ++i) plain &= is_plain(loaded[i], i < 4 ? least_left : least_right);
        if (__all_sync(~0U, plain)) {
          add_chunk<true>(loaded, block, magnitude, squares);
        } else {
          add_chunk<false>(loaded, block, magnitude, squares);
        }
      }
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        total[i / 4][i % 4] += block[i / 4][i % 4];
        block[i / 4][i % 4] = 0;
        peak[i][thread] = greater(peak[i][thread], fabs(total[i / 4][i % 4]));
      }
    }
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const int part = i / 4;
      const Index left = first_left + row + part / 2 * 16 + i % 4 / 2 * 8;
      const Index right = first_right + column + part % 2 * 8 + 2 * t + i % 2;
      if (left < factors.lefts && right < factors.rights)
        sums[left * factors.rights + right] = {total[part][i % 4], magnitude[part][i % 4],
                                               squares[part][i % 4], peak[i][thread]};
    }
  }
#endif

  PackedFactors factors;
  const FactorFormat& left_format;
  const FactorFormat& right_format;
  Index batch;
  Index first_left;
  Index first_right;
};

}  // namespace ulpfuzz
