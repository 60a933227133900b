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

// Registers a family whose targets are built from those of other modules. `make` runs the first time that a
// name could belong to the family.
struct FamilyRegistration {
  enum Listing { kAlways, kOnlyIfNamed };  // kOnlyIfNamed: slow to make, so general globs skip it

  FamilyRegistration(const std::string& family, std::function<void(ModuleStatus&)> make,
                     Listing listing = kAlways);
};

// The families that come from module files, without those of a FamilyRegistration. Loads nothing.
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
