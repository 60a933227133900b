// The kernels that run the ops' screens.
#pragma once

#include <cuda_runtime_api.h>

#include "check/screen/screen_engine.hpp"

namespace ulpfuzz {

ScreenPlan plan_screen(const ScreenProgram& program, const PlainCase& inputs);
cudaError_t launch_screen(const ScreenJob& job, int multiprocessors, cudaStream_t stream);

// Measures one multiprocessor, and leaves the answer on the device.
cudaError_t launch_f64_timer(double* operations_per_cycle, cudaStream_t stream);

}  // namespace ulpfuzz
