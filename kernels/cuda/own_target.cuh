// Registers our own CUDA kernels.
#pragma once

#include "kernels/common/kernel_group.hpp"

#define ULPFUZZ_CUDA_INSTANCES(f64, function, ...)                                \
  Instances {                                                                     \
    #function, #__VA_ARGS__, ULPFUZZ_INSTANCE(float, function, __VA_ARGS__), f64, \
        ULPFUZZ_INSTANCE(__half, function, __VA_ARGS__),                          \
        ULPFUZZ_INSTANCE(__nv_bfloat16, function, __VA_ARGS__)                    \
  }
#define ULPFUZZ_UP_TO_F32(function, ...) ULPFUZZ_CUDA_INSTANCES(nullptr, function, __VA_ARGS__)
#define ULPFUZZ_UP_TO_F64(function, ...) \
  ULPFUZZ_CUDA_INSTANCES((ULPFUZZ_INSTANCE(double, function, __VA_ARGS__)), function, __VA_ARGS__)

namespace ulpfuzz::api {

// The limit is the CUDA Programming Guide's for exp, tanh and erf; log's is 1.
constexpr KernelGroup cuda_kernels(const char* text) { return {"cuda", ULPFUZZ_CUDA, text, 2}; }

}  // namespace ulpfuzz::api
