#include "reference/bounds/block_product.hpp"

#include <algorithm>
#include <array>

#ifdef ULPFUZZ_HAS_WIDE_VECTORS
#include <immintrin.h>
#endif

namespace ulpfuzz {
namespace {

// The first vectors of one group, against the groups that begin at `others`.
struct Patch {
  const double* ones;
  Index lines;
  const double* others;
  Index terms;
  double* totals;
  Index line_stride;
};

void add_plainly(const Patch& patch) {
  for (Index i = 0; i < patch.lines; ++i) {
    std::array<double, kGroup> row{};
    for (Index at = 0; at < patch.terms * kGroup; at += kGroup) {
      for (Index j = 0; j < kGroup; ++j) row[j] += patch.ones[at + i] * patch.others[at + j];
    }
    for (Index j = 0; j < kGroup; ++j) patch.totals[i * patch.line_stride + j] += row[j];
  }
}

#ifdef ULPFUZZ_HAS_WIDE_VECTORS

// Eight sums in registers hide the latency of two multiply-add units.
[[ULPFUZZ_AVX2]] void add_with_avx2(const Patch patch) {
  constexpr Index kRows = 4;
  for (Index first = 0; first < patch.lines; first += kRows) {
    __m256d low[kRows] = {};
    __m256d high[kRows] = {};
    for (Index at = 0; at < patch.terms * kGroup; at += kGroup) {
      const __m256d others_low = _mm256_loadu_pd(patch.others + at);
      const __m256d others_high = _mm256_loadu_pd(patch.others + at + 4);
#pragma GCC unroll 4
      for (Index i = 0; i < kRows; ++i) {
        const __m256d one = _mm256_set1_pd(patch.ones[at + first + i]);
        low[i] = _mm256_fmadd_pd(one, others_low, low[i]);
        high[i] = _mm256_fmadd_pd(one, others_high, high[i]);
      }
    }
#pragma GCC unroll 4
    for (Index i = 0; i < kRows; ++i) {
      if (first + i >= patch.lines) break;
      double* line = patch.totals + (first + i) * patch.line_stride;
      _mm256_storeu_pd(line, _mm256_loadu_pd(line) + low[i]);
      _mm256_storeu_pd(line + 4, _mm256_loadu_pd(line + 4) + high[i]);
    }
  }
}

// With three groups at once there are two multiply-adds for each load, and the sums still fit the registers.
constexpr Index kMostGroupsAtOnce = 3;

template <Index kGroups>
[[ULPFUZZ_AVX512]] void add_with_avx512(const Patch patch) {
  for (Index i = 0; i < patch.lines; ++i) {
    for (Index group = 0; group < kGroups; ++group)
      __builtin_prefetch(patch.totals + i * patch.line_stride + group * kGroup);
  }
  __m512d sums[kGroup][kGroups] = {};
  for (Index at = 0; at < patch.terms * kGroup; at += kGroup) {
    __m512d others[kGroups];
#pragma GCC unroll 3
    for (Index group = 0; group < kGroups; ++group)
      others[group] = _mm512_loadu_pd(patch.others + group * patch.terms * kGroup + at);
#pragma GCC unroll 8
    for (Index i = 0; i < kGroup; ++i) {
      const __m512d one = _mm512_set1_pd(patch.ones[at + i]);
#pragma GCC unroll 3
      for (Index group = 0; group < kGroups; ++group)
        sums[i][group] = _mm512_fmadd_pd(one, others[group], sums[i][group]);
    }
  }
#pragma GCC unroll 8
  for (Index i = 0; i < kGroup; ++i) {
    if (i >= patch.lines) break;
#pragma GCC unroll 3
    for (Index group = 0; group < kGroups; ++group) {
      double* totals = patch.totals + i * patch.line_stride + group * kGroup;
      _mm512_storeu_pd(totals, _mm512_loadu_pd(totals) + sums[i][group]);
    }
  }
}

#endif

// Returns how many of the groups it took.
Index add_patch(const Patch& patch, [[maybe_unused]] Index groups, [[maybe_unused]] Vectors vectors) {
#ifdef ULPFUZZ_HAS_WIDE_VECTORS
  if (vectors == Vectors::avx512 && groups >= kMostGroupsAtOnce) {
    add_with_avx512<kMostGroupsAtOnce>(patch);
    return kMostGroupsAtOnce;
  }
  if (vectors != Vectors::baseline) {
    vectors == Vectors::avx512 ? add_with_avx512<1>(patch) : add_with_avx2(patch);
    return 1;
  }
#endif
  add_plainly(patch);
  return 1;
}

}  // namespace

void add_products(GroupedVectors ones, GroupedVectors others, Index terms, double* totals, Index line_stride,
                  Vectors vectors) {
  for (Index j = 0, groups = 1; j < others.count; j += groups * kGroup) {
    for (Index i = 0; i < ones.count; i += kGroup) {
      groups = add_patch({ones.numbers + i * terms, std::min(kGroup, ones.count - i),
                          others.numbers + j * terms, terms, totals + i * line_stride + j, line_stride},
                         ceil_div(others.count - j, kGroup), vectors);
    }
  }
}

}  // namespace ulpfuzz
