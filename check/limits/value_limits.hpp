// The values that a user keeps a search and the minimiser to: ordinary ones, and a range for each operand.
#pragma once

#include <map>

#include "reference/op/op.hpp"

namespace ulpfuzz {

struct OperandRange {
  double low;  // both ends are included
  double high;
};

struct ValueLimits {
  bool only_ordinary = false;
  std::map<std::string, OperandRange> ranges;  // by operand; each holds for the ops that have it

  bool empty() const { return !only_ordinary && ranges.empty(); }

  // A recipe is admitted only if it is within the limits for every seed and size. Labels, booleans and the
  // arrays of a user's file always are.
  bool admits(const Op& op, const Case& test_case) const;
  bool admits_recipe(const OperandSpec& spec, const Operand& operand) const;
  bool admits_value(const OperandSpec& spec, DType dtype, double value) const;

  // A phrase for each limit, such as "x from 0 to 1".
  std::vector<std::string> describe() const;

  // Throws InputError if a range names an operand that is an input of numbers in none of the ops.
  void require_operands(const std::vector<const Op*>& ops) const;
};

// From the flags --values, which may be empty, and --range, such as "x=0:1,w=-2:2". Throws InputError.
ValueLimits parse_value_limits(const std::string& values, const std::vector<std::string>& ranges);

}  // namespace ulpfuzz
