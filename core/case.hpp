// A Case fixes every input bit of one run of one target.
#pragma once

#include <string>
#include <vector>

#include "core/layout.hpp"
#include "core/recipe.hpp"

namespace ulpfuzz {

template <class Value>
struct Setting {
  std::string name;
  Value value;

  bool operator==(const Setting&) const = default;
};

struct Override {
  Axes at;
  double value = 0;

  bool operator==(const Override&) const = default;
};

// How a case uses an operand. The op decides, and may look at the attributes.
enum class Access { absent, input, output, in_place };

constexpr bool is_read(Access access) { return access == Access::input || access == Access::in_place; }
constexpr bool is_written(Access access) { return access == Access::output || access == Access::in_place; }

struct Operand {
  std::string name;
  bool omitted = false;  // an optional operand that the case leaves out
  DType dtype = DType::f32;
  Layout layout;
  Recipe recipe;
  std::vector<double> literal;  // if not empty: every element, in row-major order, in place of the recipe
  std::vector<Override> overrides;

  bool operator==(const Operand&) const = default;
};

// Dims, attributes and operands are complete and in the op's order; options are in the target's.
struct Case {
  std::string target;
  std::string op;
  std::vector<Setting<Index>> dims;
  std::vector<Setting<double>> attributes;
  std::vector<Setting<std::string>> options;
  std::uint64_t seed = 0;
  std::vector<Operand> operands;

  Index dim(std::string_view name) const;
  Index& dim(std::string_view name);
  double attribute(std::string_view name) const;
  double& attribute(std::string_view name);
  const Operand& operand(std::string_view name) const;
  Operand& operand(std::string_view name);
  int operand_number(std::string_view name) const {
    return static_cast<int>(&operand(name) - operands.data());
  }

  bool operator==(const Case&) const = default;
};

}  // namespace ulpfuzz
