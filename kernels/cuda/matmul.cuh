// The arguments, tile loads and epilogue that our CUDA matmuls share.
#pragma once

#include "kernels/cuda/launch.cuh"

namespace ulpfuzz::api {

struct Product {
  explicit Product(const Call& call)
      : a(call.view("a")),
        b(call.view("b")),
        c(call.view("c")),
        batch(call.dim("batch")),
        m(call.dim("m")),
        n(call.dim("n")),
        k(call.dim("k")),
        alpha(call.attribute("alpha")),
        beta(call.attribute("beta")) {}

  struct Corner {
    Index batch;
    Index row;
    Index column;
  };

  __host__ __device__ Index tile_count(Index tile) const {
    return batch * blocks_for(m, tile) * blocks_for(n, tile);
  }

  __device__ Corner tile_corner(Index number, Index tile) const {
    const Index across = blocks_for(n, tile);
    const Index down = blocks_for(m, tile);
    return {number / across / down, number / across % down * tile, number % across * tile};
  }

  template <class T>
  __device__ Wide<T> dot(Corner at, Index first, Index last) const {
    Wide<T> sum = 0;
    for (Index i = first; i < last; ++i) {
      sum = fma(Wide<T>(a.at<T>(at.batch, at.row, i)), Wide<T>(b.at<T>(at.batch, i, at.column)), sum);
    }
    return sum;
  }

  // Ignores a place outside c, and leaves c unread when beta is 0.
  template <class T>
  __device__ void store(Corner at, Wide<T> sum) const {
    if (at.row >= m || at.column >= n) return;
    T& out = c.at<T>(at.batch, at.row, at.column);
    out = T(fma(Wide<T>(alpha), sum, beta == 0 ? Wide<T>(0) : Wide<T>(beta) * Wide<T>(out)));
  }

  View a, b, c;
  Index batch, m, n, k;
  double alpha, beta;
};

// The whole block calls put(row, column, value) for a tile of `matrix`, with zeros beyond its edges.
// Neighbouring threads read along whichever axis is the closer-packed.
template <class T, int kRows, int kColumns, class Put>
__device__ void load_tile(const View& matrix, Index batch, Index first_row, Index first_column, Put put) {
  const bool along_rows = matrix.strides[2] <= matrix.strides[1];
  for (int item = static_cast<int>(threadIdx.x); item < kRows * kColumns;
       item += static_cast<int>(blockDim.x)) {
    const int row = along_rows ? item / kColumns : item % kRows;
    const int column = along_rows ? item % kColumns : item / kRows;
    const bool inside = first_row + row < matrix.shape[1] && first_column + column < matrix.shape[2];
    put(row, column, inside ? matrix.at<T>(batch, first_row + row, first_column + column) : T(0.0F));
  }
}

}  // namespace ulpfuzz::api
