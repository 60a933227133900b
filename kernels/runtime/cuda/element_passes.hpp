// The kernels that implement Queue's methods of the same names; see device.hpp.
#pragma once

#include <cuda_runtime_api.h>

#include "core/fill_plan.hpp"
#include "kernels/runtime/element_walk.hpp"
#include "kernels/runtime/transfer.hpp"

namespace ulpfuzz {

cudaError_t launch_generate(const FillPlan& plan, void* data, cudaStream_t stream);
cudaError_t launch_cancel(const FillPlan& plan, void* data, std::uint8_t value, cudaStream_t stream);
cudaError_t launch_copy_elements(const ElementWalk& walk, void* to, const void* from, cudaStream_t stream);

cudaError_t launch_transfer(const Transfers& transfers, cudaStream_t stream);

// These two update a 64-bit word on the device, with an atomic sum and an atomic minimum.
cudaError_t launch_digest(const ElementWalk& walk, const void* from, void* sum, cudaStream_t stream);
cudaError_t launch_find_other(const void* from, Index bytes, std::uint8_t value, void* first,
                              cudaStream_t stream);

}  // namespace ulpfuzz
