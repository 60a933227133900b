// torch.nn.functional.cross_entropy on logits and class labels, and its gradient.
#include "reference/ops/cross_entropy.hpp"

#include "core/arrays/user_array.hpp"
#include "core/case_json.hpp"
#include "core/error.hpp"
#include "core/quantity.hpp"
#include "core/recipe_catalog.hpp"
#include "reference/bounds/formula/formula_op.hpp"

namespace ulpfuzz::ops {
namespace {

class CrossEntropyOp final : public FormulaOp<CrossEntropy> {
 public:
  CrossEntropyOp(OpSchema schema, double fast_cost)
      : FormulaOp(std::move(schema), {.fast = fast_cost, .precise = kPreciseExpCost, .fast_per_row = 400}) {}

  bool rows_are_independent(const Case& test_case) const override { return reduction_of(test_case) == kNone; }

 private:
  double precise_terms(const Case& test_case) const override {
    return static_cast<double>(test_case.dim("cols") + 4) *
           static_cast<double>(extent(test_case, "losses") == 1 ? test_case.dim("rows") : 1);
  }

  Index derived_extent(const Case& test_case, std::string_view /*dim*/) const override {
    return test_case.attribute("reduction") == 0 ? test_case.dim("rows") : 1;
  }

  void validate_rules(const Case& test_case) const override {
    if (test_case.dim("cols") == 0) throw InputError("cross_entropy needs at least one class");
    require_range(test_case, "label_smoothing", 0, 1);
    require_whole(test_case, "ignore_index", -kLargestDim, kLargestDim);
    const Operand& labels = test_case.operand("target");
    const auto require_label = [&](double label) {
      const bool is_class =
          label >= 0 && label < static_cast<double>(test_case.dim("cols")) && label == std::floor(label);
      if (is_class || label == test_case.attribute("ignore_index")) return;
      throw InputError("operand target: a label must be ignore_index, or a whole number from 0 to " +
                       with_commas(test_case.dim("cols") - 1));
    };
    for (const double label : labels.literal) require_label(label);
    for (const Override& entry : labels.overrides) require_label(entry.value);
    if (labels.file) for_each_file_value(labels, {test_case.dim("rows")}, require_label);
    if (labels.file || !labels.literal.empty()) return;
    if (labels.recipe.sign != Sign::natural ||
        (labels.recipe.kind != RecipeKind::labels && labels.recipe.kind != RecipeKind::constant))
      throw InputError("operand target: its values are the recipe labels, one number or a list");
    require_label(labels.recipe.kind == RecipeKind::constant ? value_of(labels.recipe)
                                                             : static_cast<double>(labels.recipe.count - 1));
  }
};

const OperandSpec kLabels{.name = "target",
                          .access = Access::input,
                          .axes = {"rows"},
                          .content = Content::labels,
                          .label_dim = "cols",
                          .ignored_label = "ignore_index"};

const OpSchema kLossSchema{.name = "cross_entropy",
                           .summary = "-log_softmax(x)[target] of each row, or the mean or sum of those",
                           .dims = row_dims(),
                           .attributes = {{"reduction", kMean, {kNone, kNone, kSum}, {"none", "mean", "sum"}},
                                          {"label_smoothing", 0, {0.1, 0.1, 0.5, 1}},
                                          {"ignore_index", -100, {0, 1}}},
                           .operands = {matrix_operand("x", Access::input, Content::logits),
                                        kLabels,
                                        {"out", Access::output, {"losses"}}},
                           .derived_dims = {{"losses", "row", 1, DimRole::row}}};

const OpRegistration kCrossEntropy(std::make_unique<CrossEntropyOp>(kLossSchema, 60));
const OpRegistration kCrossEntropyBackward(std::make_unique<CrossEntropyOp>(gradient_schema(kLossSchema),
                                                                            300));

}  // namespace
}  // namespace ulpfuzz::ops
