// What Python can ask of the core, in JSON, through the C function `ulpfuzz_ask`.
#pragma once

#include <string>

#include "core/json.hpp"

namespace ulpfuzz {

// Answers the requests of one "type". An exception becomes {"error", "status"}.
struct QuestionRegistration {
  QuestionRegistration(const std::string& type, Json (*answer)(const Json& request));
};

}  // namespace ulpfuzz
