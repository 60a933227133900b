// Drawing attention masks: those that models make, and random ones.
#pragma once

#include "core/random.hpp"
#include "reference/op/op.hpp"

namespace ulpfuzz {

// How many of a row's first logits are hidden.
Index draw_padding(Index terms, Random& random);

// For an operand whose last two axes are the queries and the keys. Its dtype and layout are already chosen.
Recipe draw_mask(const Op& op, const Case& test_case, int operand, Random& random);

// Bits for Layout::broadcast. Models keep one mask for all heads, and often for all samples or all queries.
unsigned draw_mask_broadcast(int rank, Random& random);

}  // namespace ulpfuzz
