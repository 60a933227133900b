// Everything besides the case that can change a target's result: the device, libraries and variables.
#pragma once

#include <vector>

#include "core/json.hpp"
#include "kernels/runtime/target.hpp"

namespace ulpfuzz {

std::string_view version();

// The environment variables that are set and that change a library's arithmetic or its choice of kernel.
std::vector<Setting<std::string>> math_variables();

// A caution for a GPU whose tensor cores have not been measured; else empty.
std::string tensor_core_caution(const DeviceInfo& gpu);

// `chosen_gpu` is the one that the target runs on, if that is not the first visible one.
Json environment_json(const Target& target, const DeviceInfo* chosen_gpu = nullptr);

// Throws EnvironmentError, saying why, if the target's device is missing.
void require_device(const Target& target);

}  // namespace ulpfuzz
