// Drawing value recipes. The dims and dtypes are already chosen.
#pragma once

#include "check/limits/limits.hpp"
#include "core/random.hpp"
#include "reference/op/op.hpp"

namespace ulpfuzz {

// Whether it takes the softmax of dot products under a mask, as attention does.
bool has_masked_scores(const Op& op);

// Draws every operand's recipe. They often share a theme, as some effects need the operands to work together.
void draw_values(const Op& op, Random& random, Case& test_case);

// Now and then puts one large value at an end of a sum, where tiles are cut short. The dims must be final.
void draw_edge_value(const Op& op, Random& random, Case& test_case);

// Now and then sets a few labels to the value that the op ignores. The dims must be final.
void draw_ignored_labels(const Op& op, const Limits& limits, Random& random, Case& test_case);

void draw_operand_values(const Op& op, int operand, Random& random, Case& test_case);

}  // namespace ulpfuzz
