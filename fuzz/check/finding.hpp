// A Finding is a case, what went wrong, and the environment. docs/findings.md describes its file.
#pragma once

#include <filesystem>

#include "fuzz/check/outcome.hpp"

namespace ulpfuzz {

struct Finding {
  Case item;
  Violation violation;
  std::vector<Launch> launches;
  std::filesystem::path path;  // empty until it is saved
};

// "target.kind.symptom", with ".hazard" for one: the same for all findings that are grouped together.
std::string group_of(const std::string& target, const Violation& violation);

// Names the file after the group and the case, so that it never replaces another finding. Sets `path`.
void save_finding(Finding& finding, const std::filesystem::path& folder);

// The fields of the file but for the environment, with `path`.
Json summary_json(const Finding& finding);

// The case in a Case file, a finding, or a libFuzzer input. An InputError names the file.
Case read_case_file(const std::filesystem::path& path);

}  // namespace ulpfuzz
