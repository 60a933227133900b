// The mark of a function that compiles for the host and for a GPU, and integer helpers that are the same on
// both.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define ULPFUZZ_PORTABLE __host__ __device__ inline
#else
#define ULPFUZZ_PORTABLE inline
#endif

namespace ulpfuzz {

using Index = std::int64_t;

// Position of the highest set bit; `value` is not zero.
ULPFUZZ_PORTABLE int top_bit(std::uint64_t value) {
#ifdef __CUDA_ARCH__
  return 63 - __clzll(static_cast<long long>(value));
#else
  return 63 - __builtin_clzll(value);
#endif
}

// Position of the lowest set bit; `value` is not zero.
ULPFUZZ_PORTABLE int bottom_bit(std::uint64_t value) { return top_bit(value & (0 - value)); }

ULPFUZZ_PORTABLE int count_ones(std::uint64_t value) {
#ifdef __CUDA_ARCH__
  return __popcll(value);
#else
  return __builtin_popcountll(value);
#endif
}

// The SplitMix64 step. Stored cases depend on it, so it can never change.
ULPFUZZ_PORTABLE constexpr std::uint64_t mix(std::uint64_t value) {
  value += 0x9e3779b97f4a7c15ULL;
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9ULL;
  value = (value ^ (value >> 27)) * 0x94d049bb133111ebULL;
  return value ^ (value >> 31);
}

ULPFUZZ_PORTABLE constexpr Index ceil_div(Index count, Index size) { return (count + size - 1) / size; }

}  // namespace ulpfuzz
