#pragma once

#include "kernels/runtime/target.hpp"
#include "reference/op.hpp"

namespace ulpfuzz {

// The op that the target's module defines under that name, or else ours. It lives as long as the process.
// Throws InputError if there is none, or if the module describes it badly.
const Op& op_of(const Target& target);

class Subject;

// If the op is a user's, learns how its work grows with its dims. Only a worker may call it, as it runs the
// reference.
void measure_work(const Subject& subject);

}  // namespace ulpfuzz
