// The layouts that models give to several operands at once. Drawn for each operand alone, they would hardly
// meet.
#pragma once

#include "check/harness.hpp"
#include "core/random.hpp"

namespace ulpfuzz {

Order draw_any_order(int rank, Random& random);

// Changes some cases' layouts to any order of the axes, to one order for all operands, to a broadcast that
// operands of one shape share, or to slices of a packed buffer. The case's dims must have been drawn. Only
// layouts that the target takes are used.
void draw_model_layouts(const Harness& harness, Random& random, Case& test_case);

// Gives the order to each operand of that rank for which the target takes it, but not to a mask.
void give_one_order(const Harness& harness, int rank, Order order, Case& test_case);

// Gives the operand's layout to the others that have its axes and its access, as a key's goes to the value.
void share_layout(const Op& op, int operand, Case& test_case);

}  // namespace ulpfuzz
