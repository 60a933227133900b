// What the targets that wrap a BLAS have in common.
#pragma once

#include <limits>

#include "kernels/common/blas_matrix.hpp"
#include "ulpfuzz/target.hpp"

namespace ulpfuzz::api {

constexpr std::uint32_t kBlasLayouts = ULPFUZZ_PERMUTED | ULPFUZZ_PADDED | ULPFUZZ_BROADCAST | ULPFUZZ_OFFSET;

inline BlasProduct blas_product(const Call& call) { return {call.view("a"), call.view("b"), call.view("c")}; }

inline void require_32_bit_blas(const Call& call) {
  const BlasProduct product = blas_product(call);
  const Index largest = std::max({product.c.rows, product.c.columns, product.k, product.batch,
                                  product.a.leading, product.b.leading, product.c.leading});
  require(largest <= std::numeric_limits<int>::max(), "a size does not fit in the int that BLAS takes");
}

}  // namespace ulpfuzz::api
