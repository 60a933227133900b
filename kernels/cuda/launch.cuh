// What our own CUDA targets need to launch a kernel.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>

#include "ulpfuzz/target.hpp"

namespace ulpfuzz::api {

constexpr int kBlockThreads = 256;

__host__ __device__ constexpr Index blocks_for(Index count, Index per_block) {
  return (count + per_block - 1) / per_block;
}

// For grid-stride loops, which is how a kernel covers more work than a grid can.
__device__ inline Index first_thread_item() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline Index grid_threads() { return Index{gridDim.x} * blockDim.x; }

inline void check_launch() {
  const cudaError_t status = cudaGetLastError();
  require(status != cudaErrorNoKernelImageForDevice && status != cudaErrorUnsupportedPtxVersion,
          "this build has no code for this GPU; rebuild it on this machine");
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(cudaGetErrorString(status));
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

// The kernel must loop if `blocks` may be over 2^20.
template <class Kernel, class... Arguments>
void launch(const Call& call, Kernel kernel, Index blocks, int threads, Arguments... arguments) {
  if (blocks == 0) return;
  const auto grid = static_cast<unsigned>(std::min<Index>(blocks, 1 << 20));
  kernel<<<grid, threads, 0, static_cast<cudaStream_t>(call.stream())>>>(arguments...);
  check_launch();
}

// Arithmetic on 16-bit values is done in f32.
template <class T>
using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;

// Calls body(a value of the operand's C++ type).
template <class Body>
void with_device_type(std::int32_t dtype, Body body) {
  switch (dtype) {
    case ULPFUZZ_F64: return body(double{});
    case ULPFUZZ_F32: return body(float{});
    case ULPFUZZ_F16: return body(__half{});
    case ULPFUZZ_BF16: return body(__nv_bfloat16{});
    default: throw Unsupported("no kernel has this dtype");
  }
}

}  // namespace ulpfuzz::api
