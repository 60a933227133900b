// Minimises a failure that needs earlier calls: those calls, and the case that fails after them.
#pragma once

#include "minimize/minimizer.hpp"

namespace ulpfuzz {

// The file's failure, with the earlier calls that it needs; nothing if it needs none. Throws NotReproduced if
// the file lists earlier calls and the case no longer fails after them.
std::optional<Finding> reproduce_with_state(const CaseFile& case_file, Workers& workers);

Minimum minimize_with_state(const Finding& start, const MinimizeSettings& settings);

}  // namespace ulpfuzz
