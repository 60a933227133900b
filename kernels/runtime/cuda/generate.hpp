#pragma once

#include <cuda_runtime_api.h>

#include "core/fill_plan.hpp"

namespace ulpfuzz {

cudaError_t launch_generate(const FillPlan& plan, void* data, cudaStream_t stream);

}  // namespace ulpfuzz
