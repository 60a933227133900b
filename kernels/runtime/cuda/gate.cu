#include "kernels/runtime/cuda/gate.hpp"

namespace ulpfuzz {
namespace {

// The gate's timeout. A target that synchronizes its stream keeps the host from opening the gate, and so
// waits this long in every call. It must still be ample for queueing a hundred traced launches, or a call
// through Python.
constexpr long long kMostCycles = 40'000'000;

__global__ void gate_kernel(const volatile int* open) {
  const long long start = clock64();
  while (*open == 0 && clock64() - start < kMostCycles) {
  }
}

}  // namespace

cudaError_t launch_gate(const volatile int* open, cudaStream_t stream) {
  gate_kernel<<<1, 1, 0, stream>>>(open);
  return cudaGetLastError();
}

}  // namespace ulpfuzz
