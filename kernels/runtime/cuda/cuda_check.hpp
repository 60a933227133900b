// Turns a CUDA status into one of the exceptions of status.hpp.
#pragma once

#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include "core/error.hpp"
#include "kernels/runtime/cuda/kernel_faults.hpp"
#include "kernels/runtime/status.hpp"

namespace ulpfuzz {

inline std::string describe(cudaError_t status) {
  return fmt::format("{} ({})", cudaGetErrorString(status), cudaGetErrorName(status));
}

inline void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());  // or the next launch would be blamed
  if (is_kernel_fault(status)) throw DeviceFault(describe(status));
  if (status == cudaErrorMemoryAllocation)
    throw MemoryExhausted(fmt::format("{}: {}", call, describe(status)));
  throw EnvironmentError(fmt::format("{} failed: {}", call, describe(status)));
}

}  // namespace ulpfuzz
