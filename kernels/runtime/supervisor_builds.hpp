// How a worker finds the builds of users' files that its supervisor has loaded. The files themselves may have
// changed or gone since.
#pragma once

#include <filesystem>

#include "core/case.hpp"

namespace ulpfuzz {

// A line for each source: its key, and then its build's folder.
constexpr const char* kBuildsVariable = "ULPFUZZ_SUPERVISOR_BUILDS";

std::string key_of_source(const TargetSource& source);

// Empty if the supervisor has none, or this is no worker.
std::filesystem::path folder_of_supervisors_build(const TargetSource& source);

inline bool supervisor_has_built(const TargetSource& source) {
  return !folder_of_supervisors_build(source).empty();
}

}  // namespace ulpfuzz
