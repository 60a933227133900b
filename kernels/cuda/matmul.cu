#include "kernels/cuda/own_target.cuh"
#include "kernels/cuda/tensor_core_call.cuh"
#include "ulpfuzz/tensor_cores.hpp"

namespace ulpfuzz::api {
namespace {

constexpr KernelGroup kMatmuls = cuda_kernels(
#include "kernels/cuda/matmul_call.cuh.text"
);
constexpr KernelGroup kTensorCore = cuda_kernels(
#include "kernels/cuda/tensor_core_call.cuh.text"
);

void declare_wmma(const Call& call, Plan& plan) {
  // A build for an older GPU has an empty kernel, which the driver would happily compile for this one.
  cudaFuncAttributes attributes{};
  if (cudaFuncGetAttributes(&attributes, tensor_core_matmul<float>) != cudaSuccess)
    check_cuda(cudaGetLastError());
  require(attributes.ptxVersion >= 80, "it needs a GPU, and a build, for compute capability 8.0 or later");
  declare_tensor_cores(call, call.dtype("a") == ULPFUZZ_F32 ? ULPFUZZ_TF32 : call.dtype("a"), plan.contract);
}

const Registration kTargets[] = {
    kMatmuls.add(ULPFUZZ_UP_TO_F64(cuda_naive_matmul),
                 {"matmul.naive", "one thread for each output, summing in order"}),
    kMatmuls.add(ULPFUZZ_UP_TO_F64(cuda_tiled_matmul), {"matmul.tiled", "64 x 64 tiles in shared memory"}),
    kTensorCore.add(ULPFUZZ_UP_TO_F32(cuda_tensor_core_matmul),
                    {.name = "matmul.tensor_core",
                     .summary = "wmma with f32 accumulators; f32 inputs are rounded to TF32",
                     .declare = declare_wmma,
                     .dtypes = {"f16", "bf16", "f32"}}),
};

}  // namespace
}  // namespace ulpfuzz::api
