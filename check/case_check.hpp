// Every check that one case gets: guard bands, poison, reruns, the judge, and rows run alone.
#pragma once

#include "check/outcome.hpp"
#include "check/runs.hpp"

namespace ulpfuzz {

// A pipeline never changes its batch, so there a row is rerun alone only to hold the target to a promise.
enum class RowsAlone { always, if_promised };

Outcome apply_checks(const Harness& harness, const Case& test_case, Effort effort, RowsAlone rows_alone,
                     Runs& runs, StreamContext& context, Arena& row_arena);

// Names a difference between two runs on the same input.
Violation nondeterminism(const Violation& difference, const Contract& contract);

}  // namespace ulpfuzz
