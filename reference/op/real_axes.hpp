// How the operands of a case lie in its real axes, and which of them share memory.
#pragma once

#include "reference/op/op.hpp"

namespace ulpfuzz {

// Only an op on rows has real axes: it has two dims, and every operand has them in that order, or one of
// them.
bool can_have_real_axes(const OpSchema& op);

// An operand has those of the case's axes whose dims it has. For each, the op's axis that it is folded into.
Axes op_axes_of(const Op& op, const Case& test_case, int operand);

// The shape and the strides that the target gets.
Geometry real_geometry(const Op& op, const Case& test_case, int operand);

// The same, with the axes in such an order that its positions are those of the op's shape.
Geometry unfolded_geometry(const Op& op, const Case& test_case, int operand);

// The same memory in the op's shape, if strides can describe that.
std::optional<Geometry> folded_geometry(const Op& op, const Case& test_case, int operand);

// Of the element that is at `at` in the op's shape.
Axes real_coordinates(const Op& op, const Case& test_case, int operand, const Axes& at);

// Parts of `Op::validate` and `Op::repair`.
void validate_axes(const Op& op, const Case& test_case);
void validate_memory(const Op& op, const Case& test_case, int operand);
void repair_axes_and_memory(const Op& op, Case& test_case);

}  // namespace ulpfuzz
