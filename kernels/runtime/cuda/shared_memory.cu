#include "kernels/runtime/cuda/shared_memory.hpp"

namespace ulpfuzz {
namespace {

constexpr int kFillingThreads = 512;

__global__ void fill_shared_kernel(unsigned long long word, int words) {
  extern __shared__ volatile unsigned long long shared[];
  for (int i = static_cast<int>(threadIdx.x); i < words; i += kFillingThreads) shared[i] = word;
}

// Each block takes all the shared memory that it can have, so no two fit on one multiprocessor.
struct FillingGrid {
  FillingGrid() {
    status = cudaDeviceGetAttribute(&blocks, cudaDevAttrMultiProcessorCount, 0);
    if (status == cudaSuccess)
      status = cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
    if (status == cudaSuccess)
      status = cudaFuncSetAttribute(fill_shared_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  }

  int blocks = 0;
  int bytes = 0;
  cudaError_t status;
};

}  // namespace

cudaError_t launch_fill_shared(std::uint8_t value, cudaStream_t stream) {
  // Loading the kernel may fail for want of memory, and is then tried again.
  thread_local FillingGrid grid;
  if (grid.status != cudaSuccess) grid = {};
  if (grid.status != cudaSuccess) return grid.status;
  fill_shared_kernel<<<grid.blocks, kFillingThreads, grid.bytes, stream>>>(0x0101010101010101ULL * value,
                                                                           grid.bytes / 8);
  return cudaGetLastError();
}

}  // namespace ulpfuzz
