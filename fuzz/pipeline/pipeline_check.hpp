#pragma once

#include "check/checker.hpp"
#include "fuzz/pipeline/training.hpp"

namespace ulpfuzz {

// One run that nothing judges. Empty if a stage does not run.
std::optional<Training> train(const Pipeline& pipeline, const Case& test_case, Checker& checker);

}  // namespace ulpfuzz
