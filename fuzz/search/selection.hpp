// Which targets a search runs on this machine.
#pragma once

#include <string>
#include <vector>

#include "fuzz/search/focus.hpp"

namespace ulpfuzz {

struct Selection {
  std::vector<const Target*> targets;  // never empty
  std::vector<std::string> notices;    // what the user should know of the choice
  bool uses_gpu = false;
};

// With no pattern: every real GPU target, or every real CPU target where there is no GPU.
// Throws EnvironmentError if a pattern matches only targets that cannot run here.
Selection select_targets(const std::vector<std::string>& patterns);

// Leaves out the targets that have no case within the focus. Throws InputError if none is left, or if the
// focus names a dim that no op has.
void keep_to_focus(const Focus& focus, Selection& selection);

}  // namespace ulpfuzz
