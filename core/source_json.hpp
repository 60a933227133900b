// The "source" of a Case: a file's name, or an object with the file and its compiler's flags.
#pragma once

#include "core/case.hpp"
#include "core/json.hpp"

namespace ulpfuzz {

Json to_json(const TargetSource& source);
TargetSource source_from_json(const Json& json);

}  // namespace ulpfuzz
