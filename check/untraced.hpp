#pragma once

#include <functional>

#include "kernels/runtime/target.hpp"
#include "reference/judge/judge.hpp"

namespace ulpfuzz {

// Judges the outputs of kernels whose names are not known: they ran elsewhere, or could not be traced.
// Where only its kernels tell a target's algorithm, `declared` has the widest that it may use, and would pass
// nearly anything. So what fails only as a direct sum is given as a hazard.
Judgement judge_untraced(const Target& target, const Contract& declared,
                         const std::function<Judgement(const Contract&)>& judged_by);

}  // namespace ulpfuzz
