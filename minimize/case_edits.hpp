// Edits to a case that keep it valid, by adjusting its other fields.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "check/harness.hpp"

namespace ulpfuzz {

// More values than this are never written out as a list.
constexpr Index kLongestList = 8192;

// Coordinates of one dim that are cut out; those after them move down.
struct Gap {
  Index first = 0;
  Index count = 0;
};

// `edited` is `original` with some fields changed; `gaps`, if given, has one for each dim. Repairs it, and
// makes listed values and overrides follow the new shapes. Nothing if no valid case comes of it.
std::optional<Case> fitted(const Case& original, Case edited, const std::vector<Gap>& gaps = {});

// `edit` changes a copy of the case, which is then fitted. Nothing if that leaves it as it was, or not valid.
std::optional<Case> with_edit(const Case& test_case, const std::function<void(Case&)>& edit);

std::optional<Case> with_extent(const Case& test_case, std::size_t dim, Index extent);

// The values of an input's first `count` elements, in row-major order.
std::vector<double> values_of(const Case& test_case, int operand, Index count);

Index element_count(const Case& test_case, int operand);

// These two replace all of the operand's values, including its list, overrides and file.
void set_recipe(Operand& operand, const char* name);
void set_constant(Operand& operand, double value);
bool is_constant(const Operand& operand);

// Stores the values as a constant with overrides if most are equal, and otherwise as a list.
void set_values(Operand& operand, const Axes& shape, std::vector<double> values);

// The numbers of the operands that are read.
std::vector<int> inputs_of(const Op& op, const Case& test_case);

// The key by which cases are ordered in size: the product of the dims, and then their sum.
std::pair<double, Index> size_of(const Case& test_case);

}  // namespace ulpfuzz
