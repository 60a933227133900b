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

// Loads a file that the user has named. Its targets then replace any of the same name that a case asks for.
std::span<const Target> choose_source(const TargetSource& source);

// For --source, so that a finding can be tried on a kernel that has been moved, renamed or mended.
void add_replacement(const TargetSource& source);

// Among the --source files, the target that has this name, whole or after its first dot; or else their only
// target for this op. Null if --source was not given. Throws InputError if no target fits, rather than run
// the case's own file.
const Target* replacement_for(std::string_view name, std::string_view op);

// The target that a case names.
const Target& target_of_source(std::string_view name, const TargetSource& source);

// Among the files that have been loaded. Null if there is none.
const Target* find_loaded_target(std::string_view name);
std::vector<const Target*> loaded_targets();

// Among the flags of a Python file: the path of the problem that it solves, and that it is meant for other
// sizes than that problem's.
constexpr std::string_view kReferenceFlag = "--reference=";
constexpr std::string_view kAnyShapeFlag = "--any-shape";

// The flags from the command line. They apply to the files that it names, and are appended to a case's own
// flags.
void set_compiler_flags(std::vector<std::string> flags);
const std::vector<std::string>& given_compiler_flags();

}  // namespace ulpfuzz
