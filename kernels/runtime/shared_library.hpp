#pragma once

#include <filesystem>

namespace ulpfuzz {

// lib/ulpfuzz of this build or installation, wherever it has been moved to.
const std::filesystem::path& private_folder();

// Throws EnvironmentError. The library stays loaded: CUDA libraries do not survive being unloaded.
void* load_symbol(const std::filesystem::path& library, const char* symbol);

}  // namespace ulpfuzz
