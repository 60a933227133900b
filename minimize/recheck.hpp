// Checks a stored case again, hard enough that a failure which does not show may be called fixed.
#pragma once

#include "worker/isolated_checker.hpp"

namespace ulpfuzz {

struct Recheck {
  Outcome outcome;
  EarlierCalls earlier;  // the earlier calls that the defect needs, if any
  Index checks = 1;
};

Recheck recheck(const CaseFile& case_file, IsolatedChecker& checker);

}  // namespace ulpfuzz
