// A repro's call of a target in a user's file. The repro has a copy of that file, and builds it into a
// module.
#pragma once

#include <filesystem>
#include <string>

#include "check/runs.hpp"

namespace ulpfuzz {

// The target's own source for its call if it gives one, and else a call into its module.
// Throws UnsupportedCase if there is neither.
CallSource source_of_call(const Harness& harness, const Case& test_case, const HostRuns& host_runs);

bool calls_module(const CallSource& source);

// Copies what the module is made from into the folder. Returns the shell command that makes it there, ending
// in " && "; or nothing for a module that came built.
std::string carry_module(const Target& target, const std::filesystem::path& folder);

}  // namespace ulpfuzz
