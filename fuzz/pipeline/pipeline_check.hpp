#pragma once

#include "check/checker.hpp"
#include "fuzz/pipeline/training.hpp"

namespace ulpfuzz {

// Trains once without judging anything. Returns nothing if a stage does not run.
std::optional<Training> train(const Pipeline& pipeline, const Case& test_case, Checker& checker);

}  // namespace ulpfuzz
