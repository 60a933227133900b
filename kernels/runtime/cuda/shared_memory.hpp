// Fills the shared memory of every multiprocessor, as an earlier kernel might have.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace ulpfuzz {

cudaError_t launch_fill_shared(std::uint8_t value, cudaStream_t stream);

}  // namespace ulpfuzz
