#include "kernels/cuda/matmul.cuh"
#include "kernels/planted/planted.hpp"

namespace ulpfuzz::api {
namespace {

constexpr unsigned kBlockRows = 32;
constexpr unsigned kBlockColumns = 8;
constexpr Index kGridLimit = 65535;
constexpr Index kParts = 8;

__global__ void scale_c(Product product) {
  for (Index item = first_thread_item(); item < product.tile_count(1); item += grid_threads()) {
    product.store<float>(product.tile_corner(item, 1), 0);
  }
}

__global__ void add_rows(Product product) {
  const Index row = Index{blockIdx.y} * kBlockRows + threadIdx.y;
  if (row >= product.m) return;
  for (Index item = first_thread_item(); item < product.batch * product.n; item += grid_threads()) {
    const Product::Corner at{item / product.n, row, item % product.n};
    product.c.at<float>(at.batch, row, at.column) +=
        static_cast<float>(product.alpha) * product.dot<float>(at, 0, product.k);
  }
}

__global__ void add_parts_atomically(Product product) {
  const Index outputs = product.tile_count(1);
  for (Index item = first_thread_item(); item < outputs * kParts; item += grid_threads()) {
    const Product::Corner at = product.tile_corner(item % outputs, 1);
    const Index part = item / outputs;
    const float sum = product.dot<float>(at, part * product.k / kParts, (part + 1) * product.k / kParts);
    atomicAdd(&product.c.at<float>(at.batch, at.row, at.column), static_cast<float>(product.alpha) * sum);
  }
}

Product scaled(const Call& call) {
  const Product product(call);
  launch(call, scale_c, blocks_for(product.tile_count(1), kBlockThreads), kBlockThreads, product);
  return product;
}

void row_limit(const Call& call) {
  const Product product = scaled(call);
  if (product.tile_count(1) == 0) return;
  // The mistake: the rows of blocks are capped at the grid limit, and nothing loops over the rest.
  const dim3 grid(
      static_cast<unsigned>(std::min(blocks_for(product.batch * product.n, kBlockColumns), kGridLimit)),
      static_cast<unsigned>(std::min(blocks_for(product.m, kBlockRows), kGridLimit)));
  add_rows<<<grid, dim3(kBlockColumns, kBlockRows), 0, static_cast<cudaStream_t>(call.stream())>>>(product);
  check_launch();
}

void prepare_unordered(const Call& /*call*/, Plan& plan) {
  plan.contract.flush_to_zero = 1;  // as atomic additions in global memory do
  plan.run = [](const Call& call) {
    const Product product = scaled(call);
    launch(call, add_parts_atomically, blocks_for(product.tile_count(1) * kParts, kBlockThreads),
           kBlockThreads, product);
  };
}

const Registration kRowLimit(planted(ULPFUZZ_CUDA, "matmul", "row_limit", "stops at 65,535 blocks of 32 rows",
                                     just_run(row_limit)));
const Registration kUnordered(planted(ULPFUZZ_CUDA, "matmul", "unordered",
                                      "adds partial sums atomically, and says that it repeats",
                                      prepare_unordered));

}  // namespace
}  // namespace ulpfuzz::api
