// Eight warps share a 64 x 64 tile; each keeps two 16 x 16 f32 accumulators on the tensor cores.
#include <mma.h>

#include "kernels/cuda/matmul.cuh"
#include "ulpfuzz/tensor_cores.hpp"

namespace ulpfuzz::api {
namespace {

namespace wmma = nvcuda::wmma;

constexpr int kTile = 64;
constexpr int kDepth = 32;
constexpr int kFragment = 16;
constexpr int kFragmentsPerWarp = 2;
constexpr int kSkew = 8;  // extra elements in a shared row: spreads the banks, and keeps wmma's alignment

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
template <class T>
struct Instruction {
  using Element = T;
  static constexpr int kTerms = 16;
  __device__ static T convert(T value) { return value; }
};
template <>
struct Instruction<float> {
  using Element = wmma::precision::tf32;
  static constexpr int kTerms = 8;
  __device__ static float convert(float value) { return wmma::__float_to_tf32(value); }
};

template <class T>
__device__ void multiply_tile(const Product& product, Product::Corner corner) {
  using Element = typename Instruction<T>::Element;
  constexpr int kTerms = Instruction<T>::kTerms;
  __shared__ __align__(32) T a[kTile][kDepth + kSkew];
  __shared__ __align__(32) T b[kDepth][kTile + kSkew];
  __shared__ __align__(32) float c[kTile][kTile];
  const int warp = static_cast<int>(threadIdx.x) / warpSize;
  const int row = warp / 2 * kFragment;
  const int column = warp % 2 * kFragmentsPerWarp * kFragment;

  wmma::fragment<wmma::accumulator, kFragment, kFragment, kTerms, float> sums[kFragmentsPerWarp];
  for (auto& sum : sums) wmma::fill_fragment(sum, 0.0F);
  for (Index first = 0; first < product.k; first += kDepth) {
    load_tile<T, kTile, kDepth>(product.a, corner.batch, corner.row, first,
                                [&](int i, int k, T value) { a[i][k] = Instruction<T>::convert(value); });
    load_tile<T, kDepth, kTile>(product.b, corner.batch, first, corner.column,
                                [&](int k, int j, T value) { b[k][j] = Instruction<T>::convert(value); });
    __syncthreads();
    for (int k = 0; k < kDepth; k += kTerms) {
      wmma::fragment<wmma::matrix_a, kFragment, kFragment, kTerms, Element, wmma::row_major> left;
      wmma::fragment<wmma::matrix_b, kFragment, kFragment, kTerms, Element, wmma::row_major> right;
      wmma::load_matrix_sync(left, &a[row][k], kDepth + kSkew);
#pragma unroll
      for (int j = 0; j < kFragmentsPerWarp; ++j) {
        wmma::load_matrix_sync(right, &b[k][column + j * kFragment], kTile + kSkew);
        wmma::mma_sync(sums[j], left, right, sums[j]);
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int j = 0; j < kFragmentsPerWarp; ++j) {
    wmma::store_matrix_sync(&c[row][column + j * kFragment], sums[j], kTile, wmma::mem_row_major);
  }
  __syncthreads();
  for (int item = static_cast<int>(threadIdx.x); item < kTile * kTile; item += kBlockThreads) {
    const int i = item / kTile;
    const int j = item % kTile;
    product.store<T>({corner.batch, corner.row + i, corner.column + j}, c[i][j]);
  }
  __syncthreads();
}
#endif

template <class T>
__global__ void __launch_bounds__(kBlockThreads) tensor_core_matmul([[maybe_unused]] Product product) {
#if __CUDA_ARCH__ >= 800
  for (Index tile = blockIdx.x; tile < product.tile_count(kTile); tile += gridDim.x) {
    multiply_tile<T>(product, product.tile_corner(tile, kTile));
  }
#endif
}

template <class T>
void prepare_for(Plan& plan) {
  // A build for an older GPU has an empty kernel, which the driver would happily compile for this one.
  cudaFuncAttributes attributes{};
  if (cudaFuncGetAttributes(&attributes, tensor_core_matmul<T>) != cudaSuccess) check_launch();
  require(attributes.ptxVersion >= 80, "it needs a GPU, and a build, for compute capability 8.0 or later");
  plan.run = [](const Call& call) {
    const Product product(call);
    launch(call, tensor_core_matmul<T>, product.tile_count(kTile), kBlockThreads, product);
  };
}

void prepare(const Call& call, Plan& plan) {
  const std::int32_t dtype = call.dtype("a");
  declare_tensor_cores(call, dtype == ULPFUZZ_F32 ? ULPFUZZ_TF32 : dtype, plan.contract);
  plan.contract.batch_invariant = 1;
  if (dtype == ULPFUZZ_F32) return prepare_for<float>(plan);
  return dtype == ULPFUZZ_F16 ? prepare_for<__half>(plan) : prepare_for<__nv_bfloat16>(plan);
}

const Registration kTarget({.name = "cuda.matmul.tensor_core",
                            .op = "matmul",
                            .summary = "wmma with f32 accumulators; f32 inputs are rounded to TF32",
                            .device = ULPFUZZ_CUDA,
                            .dtypes = {"f16", "bf16", "f32"},
                            .layouts = ULPFUZZ_ANY_LAYOUT,
                            .prepare = prepare});

}  // namespace
}  // namespace ulpfuzz::api
