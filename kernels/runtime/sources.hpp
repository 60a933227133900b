// Targets in users' files. A file is loaded once, and the catalog then knows its targets by name.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/runtime/target.hpp"

namespace ulpfuzz {

// Gives the targets of a file that exists, by its absolute path. Throws InputError if the file is at fault,
// and EnvironmentError if a tool is missing.
using SourceLoader = std::function<std::vector<Target>(const TargetSource&)>;

// Makes a kind of file known by its endings, such as ".py".
struct SourceKindRegistration {
  SourceKindRegistration(const std::vector<std::string>& endings, const SourceLoader& load);
};

// Whether a TARGET of the command line is FILE or FILE::NAME.
bool names_a_file(std::string_view typed);

// Throws InputError, with the endings that are known, if a TARGET is a file that has none of them.
void refuse_other_file(std::string_view typed);

// All of FILE's targets, or those that NAME matches, whole or after its first dot.
std::vector<const Target*> targets_in_file(std::string_view typed);

// For a file that the user has named. Its targets stand in for those of the same names that cases ask for.
std::span<const Target> choose_source(const TargetSource& source);

// For --source, so that a finding can be tried on a kernel that has been moved, renamed or mended.
void add_replacement(const TargetSource& source);

// The target of those files that has this name, whole or after its first dot; or else their only one for this
// op. Null if there are no such files. Throws InputError if they have none, as the case's own file must not
// run.
const Target* replacement_for(std::string_view name, std::string_view op);

// The target that a case names.
const Target& target_of_source(std::string_view name, const TargetSource& source);

// Among the files that have been loaded. Null if there is none.
const Target* find_loaded_target(std::string_view name);
std::vector<const Target*> loaded_targets();

// For the files that the command line names, and after a case's own flags.
void set_compiler_flags(std::vector<std::string> flags);
const std::vector<std::string>& given_compiler_flags();

}  // namespace ulpfuzz
