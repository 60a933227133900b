// A block stages tiles of a and b in shared memory; each thread keeps 4 x 4 outputs in registers.
#include "kernels/cuda/matmul.cuh"

namespace ulpfuzz::api {
namespace {

constexpr int kTile = 64;
constexpr int kDepth = 32;
constexpr int kSide = 16;  // threads along each side of the tile
constexpr int kEach = kTile / kSide;

template <class T>
__global__ void __launch_bounds__(kSide* kSide) tiled_matmul(Product product) {
  // The odd row length keeps a transposing store off a single bank.
  __shared__ Wide<T> a[kDepth][kTile + 1];
  __shared__ Wide<T> b[kDepth][kTile + 1];
  const int row = static_cast<int>(threadIdx.x) / kSide;
  const int column = static_cast<int>(threadIdx.x) % kSide;

  for (Index tile = blockIdx.x; tile < product.tile_count(kTile); tile += gridDim.x) {
    const Product::Corner corner = product.tile_corner(tile, kTile);
    Wide<T> sums[kEach][kEach] = {};
    for (Index first = 0; first < product.k; first += kDepth) {
      load_tile<T, kTile, kDepth>(product.a, corner.batch, corner.row, first,
                                  [&](int i, int k, T value) { a[k][i] = Wide<T>(value); });
      load_tile<T, kDepth, kTile>(product.b, corner.batch, first, corner.column,
                                  [&](int k, int j, T value) { b[k][j] = Wide<T>(value); });
      __syncthreads();
      for (int k = 0; k < kDepth; ++k) {
#pragma unroll
        for (int i = 0; i < kEach; ++i) {
#pragma unroll
          for (int j = 0; j < kEach; ++j)
            sums[i][j] = fma(a[k][row + i * kSide], b[k][column + j * kSide], sums[i][j]);
        }
      }
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
#pragma unroll
      for (int j = 0; j < kEach; ++j) {
        product.store<T>({corner.batch, corner.row + row + i * kSide, corner.column + column + j * kSide},
                         sums[i][j]);
      }
    }
  }
}

void prepare(const Call& /*call*/, Plan& plan) {
  plan.contract.batch_invariant = 1;
  plan.run = [](const Call& call) {
    const Product product(call);
    with_device_type(call.dtype("a"), [&](auto type) {
      launch(call, tiled_matmul<decltype(type)>, product.tile_count(kTile), kSide * kSide, product);
    });
  };
}

const Registration kTarget({.name = "cuda.matmul.tiled",
                            .op = "matmul",
                            .summary = "64 x 64 tiles in shared memory",
                            .device = ULPFUZZ_CUDA,
                            .dtypes = {"f32", "f64", "f16", "bf16"},
                            .layouts = ULPFUZZ_ANY_LAYOUT,
                            .prepare = prepare});

}  // namespace
}  // namespace ulpfuzz::api
