// Names the kernels that closed libraries launch, and follows their streams, through a CUPTI callback.
#pragma once

#include "kernels/runtime/device.hpp"
#include "kernels/runtime/side_streams.hpp"

namespace ulpfuzz {

// Each returns why tracing is impossible, or an empty string.
std::string launch_trace_problem();
std::string start_launch_trace();

std::vector<Launch> take_traced_launches();

// Makes the call, and returns what it did on other streams than `own`.
SideStreams side_streams_of(const std::function<void()>& call, void* own);

}  // namespace ulpfuzz
