// Every check that one case gets: guard bands, poison, reruns, the judge, and rows run alone.
#pragma once

#include "check/outcome.hpp"
#include "check/runs.hpp"

namespace ulpfuzz {

struct CheckPlan {
  Effort effort = Effort::search;
  int reruns = 0;  // beyond the two runs of every check, for a difference that is rare

  // A pipeline never changes its batch, and a benchmark is of one shape. So there a row is rerun alone only
  // to hold the target to a promise.
  bool always_runs_a_row_alone = true;
};

// A thorough one has as many reruns as the case's cost allows.
CheckPlan usual_plan(const Harness& harness, const Case& test_case, Effort effort);

// The one route from a case's runs to its verdict.
Outcome apply_checks(const Harness& harness, const Case& test_case, const CheckPlan& plan, Runs& runs,
                     StreamContext& context, Arena& row_arena);

// Names a difference between two runs on the same input.
Violation nondeterminism(const Violation& difference, const Contract& contract);

}  // namespace ulpfuzz
