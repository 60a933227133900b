#pragma once

#include <filesystem>

namespace ulpfuzz {

// lib/ulpfuzz of this build or installation, wherever it has been moved to.
const std::filesystem::path& private_folder();

}  // namespace ulpfuzz
