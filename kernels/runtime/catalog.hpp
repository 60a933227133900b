// The targets, by name. A built-in family's module, with its libraries, is loaded only when a name could be
// in it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/runtime/target.hpp"

namespace ulpfuzz {

struct ModuleStatus {
  std::string family;
  std::string problem;  // why it did not load; empty if it did
  std::vector<Target> targets;
  std::vector<Setting<std::string>> left_out;  // targets that need another which is missing, and why
};

// A family that is made from the targets of modules, when a name could first be in it.
struct FamilyRegistration {
  enum Listing { kAlways, kOnlyIfNamed };  // the latter is slow to make, so no glob but its own matches it

  FamilyRegistration(const std::string& family, std::function<void(ModuleStatus&)> make,
                     Listing listing = kAlways);
};

// Loads nothing, and leaves out the families that are made.
std::vector<std::string> module_families();

// Loads nothing.
bool is_built_in_name(std::string_view target);

// Loads only that family. Empty if it is missing.
std::span<const Target> targets_in(const std::string& family);

// Loads every module.
std::vector<const ModuleStatus*> all_modules();

// Both also take FILE and FILE::NAME, and throw InputError if nothing has such a name, or EnvironmentError if
// its module cannot be loaded.
const Target& find_target(std::string_view name);

// A glob matches planted targets only if it begins with "planted", and compiled ones only if it has
// "compiled".
std::vector<const Target*> match_targets(std::string_view name_or_glob);

}  // namespace ulpfuzz
