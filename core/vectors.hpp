// Picking the processor's vector instructions at run time.
#pragma once

#include "core/portable.hpp"

#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__CUDACC__)
#define ULPFUZZ_HAS_WIDE_VECTORS
#define ULPFUZZ_AVX2 gnu::target("avx2,fma,bmi,bmi2,popcnt")
#define ULPFUZZ_AVX512 gnu::target("avx512f,avx512dq,avx512vl,avx512bw,avx2,fma,bmi,bmi2,popcnt")
#endif

// For a hot loop: all that it calls is inlined. Under the sanitizers that would only slow the build.
#if defined(__SANITIZE_ADDRESS__) || defined(__CUDACC__)
#define ULPFUZZ_FLATTEN
#else
#define ULPFUZZ_FLATTEN [[gnu::flatten]]
#endif

// Like ULPFUZZ_PORTABLE, for a template that a flattened loop seldom calls. A GPU inlines it all the same,
// since a call would move its arguments from registers to memory.
#ifdef __CUDACC__
#define ULPFUZZ_PORTABLE_NOINLINE ULPFUZZ_PORTABLE
#else
#define ULPFUZZ_PORTABLE_NOINLINE [[gnu::noinline]]
#endif

// For a loop whose arrays do not overlap, and are too many for the compiler to test that.
#if defined(__clang__) || defined(__CUDACC__)
#define ULPFUZZ_NO_OVERLAP
#else
#define ULPFUZZ_NO_OVERLAP _Pragma("GCC ivdep")
#endif

namespace ulpfuzz {

// The distance to leave between arrays of `count` numbers. It is an odd number of cache lines, because arrays
// a power of two apart would evict each other.
constexpr Index column_stride(Index count) { return (ceil_div(count, 8) | 1) * 8; }

enum class Vectors { baseline, avx2, avx512 };

Vectors widest_vectors();

// std::min and std::max, but by value: a choice between references becomes a branch.
template <class Real>
constexpr Real lesser(Real one, Real other) {
  return other < one ? other : one;
}

template <class Real>
constexpr Real greater(Real one, Real other) {
  return one < other ? other : one;
}

#ifdef ULPFUZZ_HAS_WIDE_VECTORS

template <class Body>
[[ULPFUZZ_AVX2, gnu::flatten]] void with_avx2(const Body& body) {
  body();
}

template <class Body>
[[ULPFUZZ_AVX512, gnu::flatten]] void with_avx512(const Body& body) {
  body();
}

#endif

// Compiles the body, and all that it can inline, for each width up to `kWidest`. No result depends on which
// runs.
template <Vectors kWidest = Vectors::avx512, class Body>
void with_wide_vectors(const Body& body) {
#ifdef ULPFUZZ_HAS_WIDE_VECTORS
  const Vectors vectors = widest_vectors();
  if constexpr (kWidest == Vectors::avx512) {
    if (vectors == Vectors::avx512) return with_avx512(body);
  }
  if (vectors != Vectors::baseline) return with_avx2(body);
#endif
  body();
}

}  // namespace ulpfuzz
