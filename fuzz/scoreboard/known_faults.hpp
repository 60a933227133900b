// The real faults that docs/library-faults.md lists. An alarm for one of them is not a false one.
#pragma once

#include "check/checker.hpp"

namespace ulpfuzz {

bool is_known_fault(const Case& test_case, const CaseRun& run, const Violation& violation);

}  // namespace ulpfuzz
