// softmax, log_softmax and logsumexp along each row, and their gradients.
#include "reference/ops/softmax.hpp"

#include "core/error.hpp"
#include "reference/bounds/formula/formula_op.hpp"

namespace ulpfuzz::ops {
namespace {

class SoftmaxOp final : public FormulaOp<Softmax, SoftmaxKind> {
 public:
  using FormulaOp::FormulaOp;

 private:
  void validate_rules(const Case& test_case) const override {
    if (schema().operands.back().axes.size() == 1 && test_case.dim("cols") == 0)
      throw InputError(schema().name + " needs at least one column");
  }
};

// The op and its gradient.
std::array<OpRegistration, 2> softmax_ops(const std::string& name, SoftmaxKind kind,
                                          const std::string& summary) {
  OpSchema schema{
      name,
      summary,
      row_dims(),
      {},
      {matrix_operand("x", Access::input, Content::logits), matrix_operand("out", Access::output)}};
  if (kind == SoftmaxKind::logsumexp) schema.operands.back().axes = {"rows"};
  constexpr FormulaCosts kOfOp{.fast = 100, .precise = kPreciseExpCost, .fast_per_row = 300};
  constexpr FormulaCosts kOfGradient{.fast = 300, .precise = 2 * kPreciseExpCost, .fast_per_row = 300};
  return {OpRegistration(std::make_unique<SoftmaxOp>(schema, kOfOp, kind)),
          OpRegistration(std::make_unique<SoftmaxOp>(gradient_schema(schema), kOfGradient, kind))};
}

const std::array<OpRegistration, 2> kSoftmaxOps[] = {
    softmax_ops("softmax", SoftmaxKind::softmax, "out = e^x / sum(e^x), in each row"),
    softmax_ops("log_softmax", SoftmaxKind::log_softmax, "out = x - ln sum(e^x), in each row"),
    softmax_ops("logsumexp", SoftmaxKind::logsumexp, "out = ln sum(e^x), for each row"),
};

}  // namespace
}  // namespace ulpfuzz::ops
