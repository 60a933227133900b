// Cuts a pipeline down to the one op that is at fault.
#pragma once

#include "core/case.hpp"
#include "reference/judge/violation.hpp"

namespace ulpfuzz {

// A case of one op, and the failure (kind, severity and symptom) that it has to show.
struct Cut {
  Case test_case;
  Violation violation;
};

// Best first. None has been run, so each may pass. Empty if the violation names no stage.
std::vector<Cut> cuts_of(const Violation& violation);

}  // namespace ulpfuzz
