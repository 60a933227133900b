#include "core/case.hpp"

#include "core/names.hpp"

namespace ulpfuzz {
namespace {

template <class Items>
auto& named(Items& items, std::string_view what, std::string_view name) {
  for (auto& item : items) {
    if (item.name == name) return item;
  }
  return items[find_name(what, name, names_in(items))];
}

}  // namespace

Index Case::dim(std::string_view name) const { return named(dims, "dim", name).value; }
Index& Case::dim(std::string_view name) { return named(dims, "dim", name).value; }
double Case::attribute(std::string_view name) const { return named(attributes, "attribute", name).value; }
double& Case::attribute(std::string_view name) { return named(attributes, "attribute", name).value; }
const Operand& Case::operand(std::string_view name) const { return named(operands, "operand", name); }
Operand& Case::operand(std::string_view name) { return named(operands, "operand", name); }

}  // namespace ulpfuzz
