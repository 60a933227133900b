// Runs a failing case once more, for its error profile.
#pragma once

#include "check/profile/error_profile.hpp"
#include "core/case.hpp"
#include "reference/judge/violation.hpp"

namespace ulpfuzz {

// Why no run could give a profile of this failure; empty if one can.
std::string why_no_profile(bool of_pipeline, const Violation& violation);

// Runs the target, so only a worker may call it. There is no profile if the failure does not show again.
Profiled measure_profile(const Case& test_case, const Violation& violation);

}  // namespace ulpfuzz
