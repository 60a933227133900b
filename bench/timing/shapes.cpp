#include "bench/timing/shapes.hpp"

#include "check/limits/limits.hpp"

namespace ulpfuzz::bench {
namespace {

struct MatrixShape {
  const char* name;
  Index rows;
  Index columns;
};

// A transformer's is 2,048 tokens of 4,096 features, and the wide one's rows are as long as a vocabulary.
constexpr MatrixShape kMatrixShapes[] = {{"small", 64, 64},
                                         {"square", 1024, 1024},
                                         {"transformer", 2048, 4096},
                                         {"tall", kTallRows, 4},
                                         {"wide", 16, 131'072}};

}  // namespace

std::vector<NamedShape> shapes_of(const Op& op) {
  if (const auto* own = dynamic_cast<const Workloads*>(&op)) return own->named_shapes();
  const std::vector<DimSpec>& dims = op.schema().dims;
  const auto rows = std::ranges::find(dims, DimRole::row, &DimSpec::role);
  const auto columns = std::find_if(dims.rbegin(), dims.rend(), [](const DimSpec& dim) {
    return dim.role != DimRole::row && dim.usual_largest == 0;
  });
  std::vector<NamedShape> shapes;
  for (const MatrixShape& matrix : kMatrixShapes) {
    NamedShape& shape = shapes.emplace_back(NamedShape{matrix.name});
    if (rows != dims.end()) shape.dims.push_back({rows->name, matrix.rows});
    if (columns != dims.rend()) shape.dims.push_back({columns->name, matrix.columns});
    if (shape.dims.size() == 1) shape.dims.front().value = matrix.rows * matrix.columns;
  }
  return shapes;
}

NamedShape within_limits(const Harness& harness, const NamedShape& shape) {
  Case test_case = harness.op().default_case();
  for (const auto& [name, value] : shape.dims) test_case.dim(name) = value;
  for (const auto& [name, value] : shape.attributes) test_case.attribute(name) = value;
  const std::vector<Setting<Index>> named_dims = test_case.dims;
  harness.limits().snap_dims(test_case);
  harness.limits().snap_settings(test_case);
  NamedShape nearest{"", test_case.dims, shape.attributes};
  for (auto& [name, value] : nearest.attributes) value = test_case.attribute(name);
  return nearest.dims == named_dims && nearest.attributes == shape.attributes ? shape : nearest;
}

Work work_of(const Harness& harness, const Case& test_case) {
  Work work;
  for (const Placement& placement : harness.placements(test_case)) {
    if (placement.access == Access::absent) continue;
    const Index stored = element_count(placement.geometry.stored().shape) * size_of(placement.dtype);
    work.bytes += static_cast<double>(placement.access == Access::in_place ? 2 * stored : stored);
    work.operations = std::max(work.operations, static_cast<double>(element_count(placement.geometry.shape)));
  }
  const auto* own = dynamic_cast<const Workloads*>(&harness.op());
  if (const std::optional<double> multiply_adds =
          own != nullptr ? own->multiply_adds(test_case) : std::nullopt)
    return {2 * *multiply_adds, work.bytes, true};
  return work;
}

}  // namespace ulpfuzz::bench
