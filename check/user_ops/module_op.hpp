#pragma once

#include "check/limits/limits.hpp"
#include "kernels/runtime/target.hpp"
#include "reference/op/op.hpp"

namespace ulpfuzz {

// The op that the target's module defines under that name, or else ours. It lives as long as the process.
// Throws InputError if there is none, or if the module describes it badly.
const Op& op_of(const Target& target);

// Gives a target an op that no module describes.
void adopt_op(const Target& target, std::unique_ptr<Op> op);

// Times the reference of a user's op at dims near those of `usual`. `validate` throws for too large a case.
void time_user_op(const Op& op, const Case& usual, const Limits& limits,
                  const std::function<void(const Case&)>& validate);

}  // namespace ulpfuzz
