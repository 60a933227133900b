#include "core/vectors.hpp"

namespace ulpfuzz {

Vectors widest_vectors() {
#ifdef ULPFUZZ_HAS_WIDE_VECTORS
  static const Vectors widest = [] {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
      return Vectors::baseline;
    const bool has_avx512 = __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
                            __builtin_cpu_supports("avx512bw");
    return has_avx512 ? Vectors::avx512 : Vectors::avx2;
  }();
  return widest;
#else
  return Vectors::baseline;
#endif
}

}  // namespace ulpfuzz
