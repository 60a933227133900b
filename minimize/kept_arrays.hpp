// Saving a case's inputs as .npy files, so that it no longer needs the user's.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/case.hpp"

namespace ulpfuzz {

std::string input_as_npy(const Case& test_case, int index);

// Saves just the block that each operand reads from a file, and makes the operand read that. The files are
// PREFIXOPERAND.npy; with no prefix they are named by their content, for a folder that many cases share.
void keep_arrays_in(const std::filesystem::path& folder, const std::optional<std::string>& prefix,
                    Case& test_case);

}  // namespace ulpfuzz
