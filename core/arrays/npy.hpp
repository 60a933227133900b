// NumPy's .npy format, versions 1 to 3.
#pragma once

#include <string_view>

#include "core/arrays/binary_file.hpp"

namespace ulpfuzz {

bool looks_like_npy(std::string_view start);
ArrayFile open_npy(const SharedFile& file);

// The content of a file that holds this tensor. NumPy has no bf16 or fp8, so those become f32, which is
// exact.
std::string npy_content(const TensorView& tensor);

}  // namespace ulpfuzz
