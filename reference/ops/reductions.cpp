// One number from each row, and the running sum along it.
#include "reference/ops/reductions.hpp"

#include "core/error.hpp"
#include "reference/bounds/formula/formula_op.hpp"

namespace ulpfuzz::ops {
namespace {

struct ReductionSpec {
  Statistic statistic;
  std::string name;
  std::string summary;
  std::vector<AttributeSpec> attributes;
  bool may_be_empty = false;
  bool sums_exactly = true;
};

class ReductionOp final : public FormulaOp<Reduction, Statistic> {
 public:
  explicit ReductionOp(ReductionSpec spec)
      : FormulaOp(schema_of(spec), {.fast = 10, .precise = 3 * kPreciseTermCost, .fast_per_row = 200},
                  spec.statistic),
        spec_(std::move(spec)) {}

  bool sums_exactly() const override { return spec_.sums_exactly; }

 private:
  static OpSchema schema_of(const ReductionSpec& spec) {
    OpSchema schema{
        spec.name, spec.summary, row_dims(), spec.attributes, {matrix_operand("x", Access::input)}};
    if (spec.statistic == Statistic::dot) schema.operands.push_back(matrix_operand("y", Access::input));
    schema.operands.push_back({"out", Access::output, {"rows"}});
    return schema;
  }

  void validate_rules(const Case& test_case) const override {
    if (!spec_.may_be_empty && test_case.dim("cols") == 0)
      throw InputError(spec_.name + " needs at least one column");
    for (const auto& [name, value] : test_case.attributes) {
      if (name == "p") require_whole(test_case, name, 1, 2);
      if (name != "correction") continue;
      require_whole(test_case, name, 0, 1);
      if (value == 1 && test_case.dim("cols") == 1)
        throw InputError("correction=1 needs at least two columns");
    }
  }

  ReductionSpec spec_;
};

OpRegistration reduction(ReductionSpec spec) {
  return OpRegistration(std::make_unique<ReductionOp>(std::move(spec)));
}

const AttributeSpec kCorrection{"correction", 1, {0}};

const OpRegistration kReductionOps[] = {
    reduction({Statistic::sum, "sum", "the sum of each row", {}, true}),
    reduction({Statistic::mean, "mean", "the mean of each row"}),
    reduction({Statistic::max, "max", "the largest value in each row; NaN wins"}),
    reduction({Statistic::dot, "dot", "the sum of x * y in each row", {}, true}),
    reduction(
        {Statistic::norm, "norm", "the p-norm of each row, for p = 2 or 1", {{"p", 2, {1}}}, true, false}),
    reduction({Statistic::var,
               "var",
               "the variance of each row, over cols - correction",
               {kCorrection},
               false,
               false}),
    reduction({Statistic::std, "std", "the square root of var", {kCorrection}, false, false}),
    OpRegistration(std::make_unique<FormulaOp<RunningSum>>(
        OpSchema{"cumsum",
                 "the running sum along each row",
                 row_dims(),
                 {},
                 {matrix_operand("x", Access::input), matrix_operand("out", Access::output)}},
        FormulaCosts{.fast = 70, .precise = 2 * kPreciseTermCost})),
};

}  // namespace
}  // namespace ulpfuzz::ops
