// A Case fixes every input bit of one run of one target.
#pragma once

#include <optional>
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

// A block of an array in a user's file.
struct FileValues {
  std::string path;
  std::string array;  // which one, in a file that holds several
  std::string hash;   // of the array, so that a file that has changed is noticed
  Axes origin;        // where in the array the operand's first element is

  bool operator==(const FileValues&) const = default;
};

// The user's file that defines a target.
struct TargetSource {
  std::string file;                // empty for a built-in target
  std::vector<std::string> flags;  // for its compiler

  bool operator==(const TargetSource&) const = default;
};

struct Operand {
  std::string name;
  bool omitted = false;  // an optional operand that the case leaves out
  DType dtype = DType::f32;
  Layout layout;
  Recipe recipe;
  std::vector<double> literal;  // if not empty: every element, in row-major order, in place of the recipe
  std::vector<Override> overrides;
  std::optional<FileValues> file;  // in place of the recipe
  std::string memory_of;           // for an output: the input that it overwrites, whose layout it then has

  bool operator==(const Operand&) const = default;
};

// The axes of a tensor as the target gets it, where those are not the op's. Each is named for the dim that it
// is a factor of: rows=2, cols=5, rows=3 is a softmax along the middle of three axes.
using RealAxes = std::vector<Setting<Index>>;

// Dims, attributes and operands are complete and in the op's order; options are in the target's.
struct Case {
  std::string target;
  std::string op;
  std::vector<Setting<Index>> dims;
  std::vector<Setting<double>> attributes;
  std::vector<Setting<std::string>> options;
  std::uint64_t seed = 0;
  std::vector<Operand> operands;
  TargetSource source;
  RealAxes axes;  // empty for the op's own. Read them through `fitted_axes`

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

// The case's axes at its present dims. The longest axis of a dim takes up a change in that dim, and the
// others shrink only as far as they must to divide it.
RealAxes fitted_axes(const Case& test_case);

// The place of that longest axis, or `axes.size()` if the dim has none.
std::size_t longest_axis(const RealAxes& axes, std::string_view dim);

}  // namespace ulpfuzz
