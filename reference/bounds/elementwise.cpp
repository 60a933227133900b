#include "reference/bounds/elementwise.hpp"

namespace ulpfuzz {

OpSchema elementwise_schema(const ElementwiseSpec& spec) {
  const std::vector<std::string> axes{"rows", "cols"};
  OpSchema schema{.name = spec.name,
                  .summary = spec.summary,
                  .dims = {{"rows", "row", 64, DimRole::row}, {"cols", "column", 64}},
                  .operands = {{"x", Access::input, axes, false, spec.usually_positive}}};
  if (spec.binary) schema.operands.push_back({"y", Access::input, axes});
  schema.operands.push_back({"out", Access::output, axes});
  return schema;
}

}  // namespace ulpfuzz
