// The safetensors format: the header's length, a JSON header, and then the arrays.
#pragma once

#include <string_view>

#include "core/arrays/binary_file.hpp"

namespace ulpfuzz {

bool looks_like_safetensors(std::string_view start);
ArrayFile open_safetensors(const SharedFile& file);

}  // namespace ulpfuzz
