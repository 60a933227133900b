// The flags that keep `fuzz` and `minimize` to some values.
#pragma once

#include "check/limits/value_limits.hpp"
#include "cli/commands.hpp"

namespace ulpfuzz::cli {

// They fill in the arguments of `parse_value_limits`.
inline Flags value_flags(std::string& values, std::vector<std::string>& ranges) {
  const Reader read_values = [&values](const std::string& text) {
    if (text.empty()) throw InputError("the value is empty");
    values = text;
  };
  return {
      {"--values", read_values, "any|ordinary", "With ordinary, only values that models meet (default any)"},
      {"--range", &ranges, "OPERAND=LOW:HIGH,...", "Only these values of an input, such as x=0:1"}};
}

}  // namespace ulpfuzz::cli
