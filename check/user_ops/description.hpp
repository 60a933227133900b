// Reads and checks what a module says of an op of its own.
#pragma once

#include <string>
#include <vector>

#include "reference/op/axis_formula.hpp"
#include "reference/op/op.hpp"
#include "ulpfuzz/plugin_op.h"

namespace ulpfuzz {

struct OpDescription {
  ulpfuzz_op abi;
  OpSchema schema;
  std::vector<std::vector<AxisFormula>> shapes;  // by operand

  bool has_dim(int operand, std::string_view dim) const;
  double elements(const Case& test_case, bool (*is_counted)(Access)) const;
  Index length_of(const Case& test_case, std::string_view axis) const;
  void require_lengths(const Case& test_case) const;  // throws InputError
};

std::string noun_for(const std::string& axis);

// One for each axis that is not just a dim.
void add_derived_dims(OpDescription& op);

// Throws InputError, naming the op and the cause. Calls none of the op's functions.
OpDescription read_description(const ulpfuzz_op& abi);

}  // namespace ulpfuzz
