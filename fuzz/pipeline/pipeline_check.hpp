#pragma once

#include "check/checker.hpp"
#include "fuzz/pipeline/training.hpp"

namespace ulpfuzz {

// One run that nothing judges. Empty if a stage does not run.
std::optional<Training> train(const Pipeline& pipeline, const Case& item, Checker& checker);

}  // namespace ulpfuzz
