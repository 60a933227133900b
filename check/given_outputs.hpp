// Judging outputs that were computed elsewhere and saved to files. No kernel runs.
#pragma once

#include "check/checker.hpp"
#include "check/harness.hpp"
#include "check/outcome.hpp"

namespace ulpfuzz {

using GivenOutputs = std::vector<Setting<FileValues>>;  // by the operand's name

// "elsewhere.matmul" stands for an unknown program that computes that op, under the default contract.
std::string stand_in_name(const Op& op);

// Null unless the name is a stand-in's.
const Target* find_stand_in(std::string_view name);

// Throws InputError unless there is a whole array of the right shape for each operand that the case writes.
// Records each one's path, name and hash.
void pin_outputs(const Case& test_case, GivenOutputs& outputs);

// Call it only in a worker, since it asks the target for its contract, and only after `pin_outputs`.
Outcome check_given_outputs(Checker& checker, const Harness& harness, const Case& test_case,
                            const GivenOutputs& outputs);

Json to_json(const GivenOutputs& outputs);
GivenOutputs given_outputs_from_json(const Json& json);

}  // namespace ulpfuzz
