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

OperandSpec result(std::string name, Access access, bool per_row) {
  return per_row ? OperandSpec{std::move(name), access, {"rows"}} : matrix_operand(std::move(name), access);
}

const OperandSpec kLogits = matrix_operand("x", Access::input, Content::logits);

OpRegistration forward(const std::string& name, SoftmaxKind function, const std::string& summary) {
  const bool per_row = function == SoftmaxKind::logsumexp;
  return OpRegistration(std::make_unique<SoftmaxOp>(
      OpSchema{name, summary, row_dims(), {}, {kLogits, result("out", Access::output, per_row)}},
      FormulaCosts{.fast = 100, .precise = kPreciseExpCost, .fast_per_row = 300}, function));
}

OpRegistration backward(const std::string& name, SoftmaxKind function) {
  const bool per_row = function == SoftmaxKind::logsumexp;
  return OpRegistration(std::make_unique<SoftmaxOp>(
      OpSchema{
          name + "_backward",
          "the gradient of " + name,
          row_dims(),
          {},
          {result("grad_out", Access::input, per_row), kLogits, matrix_operand("grad_x", Access::output)}},
      FormulaCosts{.fast = 300, .precise = 2 * kPreciseExpCost, .fast_per_row = 300}, function));
}

const OpRegistration kSoftmaxOps[] = {
    forward("softmax", SoftmaxKind::softmax, "out = e^x / sum(e^x), in each row"),
    forward("log_softmax", SoftmaxKind::log_softmax, "out = x - ln sum(e^x), in each row"),
    forward("logsumexp", SoftmaxKind::logsumexp, "out = ln sum(e^x), for each row"),
    backward("softmax", SoftmaxKind::softmax),
    backward("log_softmax", SoftmaxKind::log_softmax),
    backward("logsumexp", SoftmaxKind::logsumexp),
};

}  // namespace
}  // namespace ulpfuzz::ops
