// Decides whether a wrong value is a defect or a hazard. docs/reference/findings.md gives the rule.
#pragma once

#include <functional>

#include "check/outcome.hpp"
#include "reference/op/op.hpp"

namespace ulpfuzz {

// A user's own arrays never are extreme, and nor is any finite value of a quantised format.
bool has_extreme_values(const Op& op, const Case& test_case);

// Sets the inputs of a violation that the judge has found, and makes a hazard of it unless it is gross on
// ordinary values, or breaks a promise.
void class_by_harm(const Op& op, const Case& test_case, const Contract& contract, bool has_extremes,
                   Violation& violation);

// A kernel that is for one shape gives only hazards at others, though its fault may lie in the values. If the
// outcome would be a defect but for the case's sizes, returns a case of the same recipes at the kernel's own.
std::optional<Case> at_promised_sizes(const Op& op, const Case& test_case, const Outcome& outcome);

struct MilderFailure {
  Case test_case;
  Outcome outcome;
};

// A failure is classed by the mildest input that shows it. If this one had extreme values, checks the case
// with ordinary ones, and returns that if it fails as badly.
std::optional<MilderFailure> find_milder_failure(const Op& op, const Case& test_case, const Outcome& outcome,
                                                 const std::function<Outcome(const Case&)>& check);

}  // namespace ulpfuzz
