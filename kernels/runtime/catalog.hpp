// The built-in targets. A family's module, with its libraries, is loaded only when a name could be in it.
#pragma once

#include <string>
#include <vector>

#include "kernels/runtime/target.hpp"

namespace ulpfuzz {

struct ModuleStatus {
  std::string family;
  std::string problem;  // why it did not load; empty if it did
  std::vector<Target> targets;
};

// Loads every module.
std::vector<const ModuleStatus*> all_modules();

// Both throw InputError if nothing has such a name, or EnvironmentError if its module cannot be loaded.
const Target& find_target(std::string_view name);

// A glob matches planted targets only if it begins with "planted".
std::vector<const Target*> match_targets(std::string_view name_or_glob);

}  // namespace ulpfuzz
