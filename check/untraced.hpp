#pragma once

#include <functional>

#include "kernels/runtime/target.hpp"
#include "reference/judge/judge.hpp"

namespace ulpfuzz {

// Judges the outputs of kernels whose names are not known, because they ran elsewhere or were not traced. If
// only kernel names reveal a target's algorithm, `declared` has the least accurate one that it may use, and
// would pass nearly anything. So an error that only a direct sum would forbid is reported as a hazard.
Judgement judge_untraced(const Target& target, const Contract& declared,
                         const std::function<Judgement(const Contract&)>& judged_by);

}  // namespace ulpfuzz
