#pragma once

#include <string_view>

namespace ulpfuzz {

// Whether a target's message says that the user has hooked it up wrongly, which is bad input and not a
// finding. The prefix survives the trip from a worker, so the command can choose its exit status.
constexpr bool is_misuse(std::string_view message) { return message.starts_with("misuse: "); }

}  // namespace ulpfuzz
