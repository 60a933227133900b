#pragma once

#include <cstdint>
#include <stdexcept>

#ifdef __CUDACC__
#define ULPFUZZ_HOST_DEVICE __host__ __device__
#else
#define ULPFUZZ_HOST_DEVICE
#endif

namespace ulpfuzz::api {

// A strided tensor. Strides are in elements; an absent operand has no data.
struct View {
  void* data;
  std::int64_t shape[8];
  std::int64_t strides[8];

  template <class T>
  ULPFUZZ_HOST_DEVICE T& at(std::int64_t i, std::int64_t j = 0, std::int64_t k = 0,
                            std::int64_t l = 0) const {
    return static_cast<T*>(data)[i * strides[0] + j * strides[1] + k * strides[2] + l * strides[3]];
  }
};

// Neither of these is a failure. Any other exception is.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};
struct OutOfMemory : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace ulpfuzz::api
