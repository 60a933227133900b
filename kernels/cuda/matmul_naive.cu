// One thread for each output element.
#include "kernels/cuda/matmul.cuh"

namespace ulpfuzz::api {
namespace {

template <class T>
__global__ void naive_matmul(Product product) {
  for (Index item = first_thread_item(); item < product.tile_count(1); item += grid_threads()) {
    const Product::Corner at = product.tile_corner(item, 1);
    product.store<T>(at, product.dot<T>(at, 0, product.k));
  }
}

void prepare(const Call& /*call*/, Plan& plan) {
  plan.contract.batch_invariant = 1;
  plan.run = [](const Call& call) {
    const Product product(call);
    with_device_type(call.dtype("a"), [&](auto type) {
      launch(call, naive_matmul<decltype(type)>, blocks_for(product.tile_count(1), kBlockThreads),
             kBlockThreads, product);
    });
  };
}

const Registration kTarget({.name = "cuda.matmul.naive",
                            .op = "matmul",
                            .summary = "one thread for each output, summing in order",
                            .device = ULPFUZZ_CUDA,
                            .dtypes = {"f32", "f64", "f16", "bf16"},
                            .layouts = ULPFUZZ_ANY_LAYOUT,
                            .prepare = prepare});

}  // namespace
}  // namespace ulpfuzz::api
