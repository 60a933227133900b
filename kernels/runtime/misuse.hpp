#pragma once

#include <string_view>

namespace ulpfuzz {

// Whether a target's message says that it is hooked up wrongly. That is bad input, and no finding. The
// message keeps its beginning on the way from a worker to the command's exit status.
constexpr bool is_misuse(std::string_view message) { return message.starts_with("misuse: "); }

}  // namespace ulpfuzz
