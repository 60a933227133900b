// The kernels behind a Queue, which says what each does.
#pragma once

#include <cuda_runtime_api.h>

#include "core/fill_plan.hpp"
#include "kernels/runtime/element_walk.hpp"

namespace ulpfuzz {

cudaError_t launch_generate(const FillPlan& plan, void* data, cudaStream_t stream);
cudaError_t launch_cancel(const FillPlan& plan, void* data, std::uint8_t value, cudaStream_t stream);
cudaError_t launch_copy_elements(const ElementWalk& walk, void* to, const void* from, cudaStream_t stream);

// These two add to, and lower, a word of 64 bits on the device.
cudaError_t launch_digest(const ElementWalk& walk, const void* from, void* sum, cudaStream_t stream);
cudaError_t launch_find_other(const void* from, Index bytes, std::uint8_t value, void* first,
                              cudaStream_t stream);

}  // namespace ulpfuzz
