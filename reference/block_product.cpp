#include "reference/block_product.hpp"

#ifdef ULPFUZZ_HAS_WIDE_VECTORS
#include <immintrin.h>
#endif

namespace ulpfuzz {
namespace {

void multiply_plainly(const double* ones, Index count, const double* group, Index terms, ProductBlock& sums) {
  for (Index i = 0; i < count; ++i) {
    std::array<double, kGroup> row{};
    for (Index at = 0; at < terms * kGroup; at += kGroup) {
      for (Index j = 0; j < kGroup; ++j) row[j] += ones[at + i] * group[at + j];
    }
    sums.at[i] = row;
  }
}

#ifdef ULPFUZZ_HAS_WIDE_VECTORS

// Each keeps eight sums in registers, which hides the latency of two multiply-add units.
[[ULPFUZZ_AVX2]] void multiply_with_avx2(const double* ones, Index count, const double* group, Index terms,
                                         ProductBlock& sums) {
  constexpr Index kRows = 4;
  for (Index first = 0; first < count; first += kRows) {
    __m256d low[kRows] = {};
    __m256d high[kRows] = {};
    for (Index at = 0; at < terms * kGroup; at += kGroup) {
      const __m256d group_low = _mm256_loadu_pd(group + at);
      const __m256d group_high = _mm256_loadu_pd(group + at + 4);
#pragma GCC unroll 4
      for (Index i = 0; i < kRows; ++i) {
        const __m256d one = _mm256_set1_pd(ones[at + first + i]);
        low[i] = _mm256_fmadd_pd(one, group_low, low[i]);
        high[i] = _mm256_fmadd_pd(one, group_high, high[i]);
      }
    }
#pragma GCC unroll 4
    for (Index i = 0; i < kRows; ++i) {
      _mm256_store_pd(sums.at[first + i].data(), low[i]);
      _mm256_store_pd(sums.at[first + i].data() + 4, high[i]);
    }
  }
}

[[ULPFUZZ_AVX512]] void multiply_with_avx512(const double* ones, const double* group, Index terms,
                                             ProductBlock& sums) {
  __m512d rows[kGroup] = {};
  for (Index at = 0; at < terms * kGroup; at += kGroup) {
    const __m512d factors = _mm512_loadu_pd(group + at);
#pragma GCC unroll 8
    for (Index i = 0; i < kGroup; ++i)
      rows[i] = _mm512_fmadd_pd(_mm512_set1_pd(ones[at + i]), factors, rows[i]);
  }
#pragma GCC unroll 8
  for (Index i = 0; i < kGroup; ++i) _mm512_store_pd(sums.at[i].data(), rows[i]);
}

#endif

}  // namespace

void multiply_groups(const double* ones, Index count, const double* group, Index terms, ProductBlock& sums,
                     [[maybe_unused]] Vectors vectors) {
#ifdef ULPFUZZ_HAS_WIDE_VECTORS
  if (vectors == Vectors::avx512) return multiply_with_avx512(ones, group, terms, sums);
  if (vectors == Vectors::avx2) return multiply_with_avx2(ones, count, group, terms, sums);
#endif
  multiply_plainly(ones, count, group, terms, sums);
}

}  // namespace ulpfuzz
