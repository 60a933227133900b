// A repro for a Python target. The core supplies the inputs and the truth, and the package writes the text.
#pragma once

#include <filesystem>

#include "check/harness.hpp"
#include "minimize/repro/repro_source.hpp"

namespace ulpfuzz {

// As `write_repro`, but it writes NAME.py.
std::filesystem::path write_python_repro(const Harness& harness, const Case& test_case,
                                         const Violation& violation, const std::filesystem::path& folder,
                                         const ReproSettings& settings);

}  // namespace ulpfuzz
