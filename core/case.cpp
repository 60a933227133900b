#include "core/case.hpp"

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

}  // namespace ulpfuzz
