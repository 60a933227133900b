// The C++ that makes one operand in a repro.
#pragma once

#include <filesystem>
#include <optional>

#include "kernels/runtime/device.hpp"
#include "kernels/runtime/guard_page.hpp"
#include "kernels/runtime/placement.hpp"

namespace ulpfuzz {

// The value that all but a few elements have, and the positions of those few.
std::optional<std::pair<double, std::vector<Index>>> common_value(const TensorView& tensor,
                                                                  Index most_exceptions);

// The shortest literal that `dtype` rounds to this value.
std::string number_literal(double value, DType dtype);

// Breaks long lines after commas, and indents every line by `indent`.
std::string wrapped(std::string_view code, int indent);

struct OperandStyle {
  DeviceKind device = DeviceKind::cpu;
  bool named = false;          // NAME_host and NAME_memory must exist
  bool guarded = false;        // guard bands and gaps hold the bytes `old_output` or `padding`, and not NaN
  bool reuses_memory = false;  // upload to NAME_buffer, which the program's other calls share
  std::optional<GuardPage> guard_page = {};  // beside which the operand lies, in memory that is never freed
};

class OperandSource {
 public:
  // `values` has the placement's shape; it is a slice, from `origin` on, of what the operand's recipe makes.
  OperandSource(const Operand& operand, std::uint64_t seed, const Placement& placement,
                const TensorView& values, const Axes& origin, OperandStyle style);

  // Statements that end with a View of the operand's name. Values that no short code gives go to `file`.
  std::string declare(const std::filesystem::path& file) const;

  const std::string& name() const { return operand_.name; }
  const Placement& placement() const { return placement_; }
  const std::string& type() const { return type_; }
  Index lead() const { return lead_; }  // elements of NAME_host before the first one

  // `statement` for each element, with "@" standing for its index in NAME_host.
  std::string for_each(std::string_view statement) const;

  // Wraps an expression of the element's type so that it converts to double.
  std::string widened(const std::string& element) const;

 private:
  std::string narrowed(const std::string& number) const;
  std::string index_expression(Index start, const Axes& strides) const;
  std::string fill_by_recipe() const;
  std::string assign(const Axes& at) const;
  std::string assign_values(const std::filesystem::path& file) const;

  const Operand& operand_;
  std::uint64_t seed_;
  Placement placement_;
  TensorView values_;
  Axes origin_;
  OperandStyle style_;
  std::string type_;
  Index guard_;
  Index lead_;
};

}  // namespace ulpfuzz
