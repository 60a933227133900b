#pragma once

#include <filesystem>

#include "core/private_folder.hpp"

namespace ulpfuzz {

// Throws EnvironmentError. The library stays loaded: CUDA libraries do not survive being unloaded.
void* load_symbol(const std::filesystem::path& library, const char* symbol);

}  // namespace ulpfuzz
