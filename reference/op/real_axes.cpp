#include "reference/op/real_axes.hpp"

#include <fmt/core.h>

#include "core/names.hpp"
#include "core/quantity.hpp"

namespace ulpfuzz {
namespace {

Axes real_shape(const Op& op, const Case& test_case, int operand) {
  const std::vector<std::string>& dims = op.schema().operands[operand].axes;
  Axes shape;
  if (test_case.axes.empty()) {
    for (const std::string& dim : dims) shape.push_back(op.extent(test_case, dim));
  }
  for (const auto& [dim, extent] : fitted_axes(test_case)) {
    if (std::ranges::count(dims, dim) > 0) shape.push_back(extent);
  }
  return shape;
}

// Those of the operand's real axes that are folded into one of the op's.
Geometry part_in(const Geometry& real, const Axes& op_axes, int op_axis) {
  Geometry part;
  for (int axis = 0; axis < op_axes.rank(); ++axis) {
    if (op_axes[axis] != op_axis) continue;
    part.shape.push_back(real.shape[axis]);
    part.strides.push_back(real.strides[axis]);
  }
  return part;
}

int rank_in_op(const Op& op, int operand) {
  return static_cast<int>(op.schema().operands[operand].axes.size());
}

bool repeats_elements(const Geometry& geometry) {
  return element_count(geometry.stored().shape) != element_count(geometry.shape);
}

// Empty if the output can overwrite the input that it names.
std::string obstacle_to_sharing(const Op& op, const Case& test_case, int output) {
  const Operand& written = test_case.operands[output];
  const int input = test_case.operand_number(written.memory_of);
  const Operand& read = test_case.operands[input];
  if (op.access(test_case, output) != Access::output)
    return "only an output can have another operand's memory";
  if (op.access(test_case, input) != Access::input) return read.name + " is not an input of this case";
  if (std::ranges::count(test_case.operands, read.name, &Operand::memory_of) > 1)
    return "another output has the memory of " + read.name;
  if (read.dtype != written.dtype) return read.name + " has another dtype";
  if (real_shape(op, test_case, input) != real_shape(op, test_case, output))
    return read.name + " has another shape";
  if (read.layout.broadcast != 0 ||
      (read.layout.has_strides() && repeats_elements(real_geometry(op, test_case, input))))
    return read.name + " is broadcast";
  return "";
}

// A dim becomes a multiple of its shorter axes, so that those keep their sizes.
void round_dims_to_axes(Case& test_case) {
  const RealAxes& axes = test_case.axes;
  for (auto& [dim, extent] : test_case.dims) {
    const std::size_t longest = longest_axis(axes, dim);
    if (longest == axes.size()) extent = 1;
    Index shorter = 1;
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      if (axes[axis].name == dim && axis != longest && axes[axis].value <= extent / shorter)
        shorter *= std::max<Index>(axes[axis].value, 1);
    }
    extent -= extent % shorter;
  }
}

void fit_layout_to(const Axes& shape, Layout& layout) {
  if (!has_name(layout.order) && std::ssize(name_of(layout.order)) != shape.rank()) layout.order = Order::row;
  if (layout.has_strides() &&
      (layout.strides.rank() != shape.rank() || !Geometry{shape, layout.strides}.is_nested()))
    layout.strides = {};
}

}  // namespace

bool can_have_real_axes(const OpSchema& op) {
  return op.dims.size() == 2 && op.derived_dims.empty() &&
         std::ranges::all_of(op.operands, [&](const OperandSpec& spec) {
           return spec.axes.size() < 2 || spec.axes == names_in(op.dims);
         });
}

Axes op_axes_of(const Op& op, const Case& test_case, int operand) {
  const std::vector<std::string>& dims = op.schema().operands[operand].axes;
  Axes op_axes;
  for (Index axis = 0; test_case.axes.empty() && axis < std::ssize(dims); ++axis) op_axes.push_back(axis);
  for (const auto& axis : test_case.axes) {
    if (const auto found = std::ranges::find(dims, axis.name); found != dims.end())
      op_axes.push_back(found - dims.begin());
  }
  return op_axes;
}

Geometry real_geometry(const Op& op, const Case& test_case, int operand) {
  const Layout& given = test_case.operands[operand].layout;
  const Axes op_axes = op_axes_of(op, test_case, operand);
  Layout layout = given;
  layout.broadcast = 0;
  for (int axis = 0; axis < op_axes.rank(); ++axis)
    layout.broadcast |= given.broadcasts(static_cast<int>(op_axes[axis])) ? 1U << axis : 0;
  return lay_out(real_shape(op, test_case, operand), layout);
}

Geometry unfolded_geometry(const Op& op, const Case& test_case, int operand) {
  const Geometry real = real_geometry(op, test_case, operand);
  const Axes op_axes = op_axes_of(op, test_case, operand);
  Geometry unfolded;
  for (int op_axis = 0; op_axis < rank_in_op(op, operand); ++op_axis) {
    const Geometry part = part_in(real, op_axes, op_axis);
    for (const Index extent : part.shape) unfolded.shape.push_back(extent);
    for (const Index stride : part.strides) unfolded.strides.push_back(stride);
  }
  return unfolded;
}

std::optional<Geometry> folded_geometry(const Op& op, const Case& test_case, int operand) {
  const Geometry real = real_geometry(op, test_case, operand);
  const Axes op_axes = op_axes_of(op, test_case, operand);
  Geometry folded = op.geometry(test_case, operand);
  for (int op_axis = 0; op_axis < rank_in_op(op, operand); ++op_axis) {
    if (folded.shape[op_axis] <= 1) continue;
    const Geometry merged = part_in(real, op_axes, op_axis).merged();
    if (merged.shape.rank() > 1) return std::nullopt;
    folded.strides[op_axis] = merged.strides[0];
  }
  return folded;
}

Axes real_coordinates(const Op& op, const Case& test_case, int operand, const Axes& at) {
  const Axes shape = real_shape(op, test_case, operand);
  const Axes op_axes = op_axes_of(op, test_case, operand);
  Axes rest = at;
  Axes real = Axes::zeros(shape.rank());
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    Index& along = rest[static_cast<int>(op_axes[axis])];
    real[axis] = along % shape[axis];
    along /= shape[axis];
  }
  return real;
}

void validate_axes(const Op& op, const Case& test_case) {
  if (test_case.axes.empty()) return;
  if (!can_have_real_axes(op.schema()))
    throw InputError(fmt::format("axes: only an op on rows can have them, and {} is none", op.schema().name));
  for (const auto& [dim, extent] : test_case.dims) {
    if (extent != 1 && longest_axis(test_case.axes, dim) == test_case.axes.size())
      throw InputError(fmt::format("axes: {} is {}, and has none", dim, with_commas(extent)));
  }
}

void validate_memory(const Op& op, const Case& test_case, int operand) {
  const Access access = op.access(test_case, operand);
  const Operand& given = test_case.operands[operand];
  if (!given.memory_of.empty()) {
    const std::string obstacle =
        within("memory_of", [&] { return obstacle_to_sharing(op, test_case, operand); });
    if (!obstacle.empty()) throw InputError("memory_of: " + obstacle);
  }
  const Layout& layout = given.layout;
  if (access == Access::absent) return;
  if (access == Access::in_place && layout.broadcast != 0 &&
      (layout != Layout{.offset = layout.offset, .broadcast = layout.broadcast} || !test_case.axes.empty()))
    throw InputError(
        "an operand that is updated and broadcast must be row-major and packed, in the op's own axes");
  if (test_case.axes.empty() && !layout.has_strides()) return;
  const Geometry real = real_geometry(op, test_case, operand);
  if (!real.is_nested() || (is_written(access) && repeats_elements(real))) {
    throw InputError(fmt::format("with the strides {}, the axes of shape {} overlap",
                                 describe_coordinates(real.strides), describe_coordinates(real.shape)));
  }
}

void repair_axes_and_memory(const Op& op, Case& test_case) {
  if (!test_case.axes.empty()) {
    round_dims_to_axes(test_case);
    test_case.axes = fitted_axes(test_case);
    if (test_case.axes == test_case.dims) test_case.axes.clear();
  }
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    Layout& layout = test_case.operands[operand].layout;
    if (layout.has_strides() || !has_name(layout.order))
      fit_layout_to(real_shape(op, test_case, operand), layout);
  }
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    std::string& input = test_case.operands[operand].memory_of;
    if (!input.empty() && !obstacle_to_sharing(op, test_case, operand).empty()) input.clear();
  }
}

}  // namespace ulpfuzz
