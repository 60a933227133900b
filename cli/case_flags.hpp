#pragma once

#include "cli/commands.hpp"
#include "core/case.hpp"

namespace ulpfuzz::cli {

// The flags are turned into the JSON of a Case, so that flags and files follow the same rules.
Case case_from_flags(const CheckFlags& flags);

}  // namespace ulpfuzz::cli
