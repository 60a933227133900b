// Checks a case, and fills in everything in its benchmark row except the timing.
#pragma once

#include "bench/results/results.hpp"
#include "check/checker.hpp"

namespace ulpfuzz::bench {

// Notes the violation, and a defect's effect on the row's status.
void add_violation(const Violation& violation, Row& row);

// Leaves the row's names empty. Throws the exceptions of kernels/runtime/status.hpp.
Row inspect_case(Checker& checker, const Harness& harness, const Case& test_case);

}  // namespace ulpfuzz::bench
