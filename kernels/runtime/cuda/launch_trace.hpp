// Names the kernels that closed libraries launch, through a CUPTI callback.
#pragma once

#include "kernels/runtime/device.hpp"

namespace ulpfuzz {

// Each returns why tracing is impossible, or an empty string.
std::string launch_trace_problem();
std::string start_launch_trace();

std::vector<Launch> take_traced_launches();

}  // namespace ulpfuzz
