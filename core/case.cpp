#include "core/case.hpp"

#include <numeric>

#include "core/names.hpp"

namespace ulpfuzz {
namespace {

template <class Items>
auto& named(Items& entries, std::string_view what, std::string_view name) {
  for (auto& entry : entries) {
    if (entry.name == name) return entry;
  }
  return entries[find_name(what, name, names_in(entries))];
}

}  // namespace

Index Case::dim(std::string_view name) const { return named(dims, "dim", name).value; }
Index& Case::dim(std::string_view name) { return named(dims, "dim", name).value; }
double Case::attribute(std::string_view name) const { return named(attributes, "attribute", name).value; }
double& Case::attribute(std::string_view name) { return named(attributes, "attribute", name).value; }
const Operand& Case::operand(std::string_view name) const { return named(operands, "operand", name); }
Operand& Case::operand(std::string_view name) { return named(operands, "operand", name); }

std::size_t longest_axis(const RealAxes& axes, std::string_view dim) {
  std::size_t longest = axes.size();
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis].name != dim) continue;
    if (axes[axis].value == 0) return axis;
    if (longest == axes.size() || axes[axis].value >= axes[longest].value) longest = axis;
  }
  return longest;
}

RealAxes fitted_axes(const Case& test_case) {
  RealAxes axes = test_case.axes;
  for (const auto& [dim, extent] : test_case.dims) {
    const std::size_t longest = longest_axis(axes, dim);
    if (longest == axes.size()) continue;
    Index rest = extent;
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      if (axes[axis].name != dim || axis == longest) continue;
      axes[axis].value = std::gcd(std::max<Index>(axes[axis].value, 1), rest);
      rest /= axes[axis].value;
    }
    axes[longest].value = rest;
  }
  return axes;
}

}  // namespace ulpfuzz
