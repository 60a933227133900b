#pragma once

#include <algorithm>

#include "ulpfuzz/view.hpp"

namespace ulpfuzz::api {

// A (batch, rows, columns) View in BLAS terms: column-major as stored, and perhaps used transposed.
struct BlasMatrix {
  void* data;
  bool transposed;
  std::int64_t rows, columns, leading, batch_stride;
};

inline BlasMatrix blas_matrix(const View& view) {
  const std::int64_t* shape = view.shape;
  const std::int64_t* strides = view.strides;
  if (strides[1] == 1 && strides[2] >= std::max<std::int64_t>(shape[1], 1)) {
    return {view.data, false, shape[1], shape[2], strides[2], strides[0]};
  }
  if (strides[2] == 1 && strides[1] >= std::max<std::int64_t>(shape[2], 1)) {
    return {view.data, true, shape[2], shape[1], strides[1], strides[0]};
  }
  throw Unsupported("BLAS takes only row-major and column-major matrices");
}

// BLAS writes column-major, so a row-major c is computed as its transpose, b' a'.
struct BlasProduct {
  BlasProduct(const View& left, const View& right, const View& result)
      : c(blas_matrix(result)),
        a(blas_matrix(c.transposed ? right : left)),
        b(blas_matrix(c.transposed ? left : right)),
        k(left.shape[2]),
        batch(result.shape[0]) {
    a.transposed = a.transposed != c.transposed;
    b.transposed = b.transposed != c.transposed;
  }
  BlasMatrix c, a, b;
  std::int64_t k, batch;
};

}  // namespace ulpfuzz::api
