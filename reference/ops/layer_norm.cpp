// layer_norm and rms_norm along each row, and their gradients.
#include "reference/ops/layer_norm.hpp"

#include "reference/bounds/formula/formula_op.hpp"

namespace ulpfuzz::ops {
namespace {

template <template <class> class Formula>
class RowNormOp final : public FormulaOp<Formula> {
 public:
  RowNormOp(const std::string& name, const std::string& summary, double eps,
            std::vector<OperandSpec> operands, double fast_cost)
      : FormulaOp<Formula>(
            {name, summary, row_dims(), {{"eps", eps, {1e-3, 1e-6, 1e-12, 0}}}, std::move(operands)},
            {.fast = fast_cost, .precise = 8 * kPreciseTermCost, .fast_per_row = 400}) {}

  bool sums_exactly() const override { return false; }
  double reference_bytes(const Case& test_case) const override {
    if (!is_gradient(test_case) || test_case.dim("cols") == 0) return 0;
    return static_cast<double>(test_case.dim("rows") + test_case.dim("cols")) *
           sizeof(Standardized<BoundedMath<long double>>);
  }

 private:
  double precise_terms(const Case& test_case) const override {
    return static_cast<double>(test_case.dim("cols") + 8) *
           static_cast<double>(is_gradient(test_case) ? test_case.dim("rows") + 1 : 1);
  }
  void validate_rules(const Case& test_case) const override { require_range(test_case, "eps", 0, 1e30); }
};

OperandSpec parameter(std::string name) { return {std::move(name), Access::input, {"cols"}, true}; }
OperandSpec gradient(std::string name) { return {std::move(name), Access::output, {"cols"}}; }

const OperandSpec kInput = matrix_operand("x", Access::input);
const OperandSpec kOutput = matrix_operand("out", Access::output);
const OperandSpec kOutputGradient = matrix_operand("grad_out", Access::input);
const OperandSpec kInputGradient = matrix_operand("grad_x", Access::output);

// PyTorch's default is the machine epsilon of the compute format.
constexpr double kRmsEps = 0x1p-23;

using Operands = std::vector<OperandSpec>;
const OpRegistration kLayerNormOps[] = {
    OpRegistration(std::make_unique<RowNormOp<RowNorm>>(
        "layer_norm", "out = (x - mean) / sqrt(var + eps) * weight + bias, in each row", 1e-5,
        Operands{kInput, parameter("weight"), parameter("bias"), kOutput}, 50)),
    OpRegistration(std::make_unique<RowNormOp<RowNorm>>(
        "rms_norm", "out = x / sqrt(mean(x^2) + eps) * weight, in each row", kRmsEps,
        Operands{kInput, parameter("weight"), kOutput}, 50)),
    OpRegistration(std::make_unique<RowNormOp<RowNormGradient>>(
        "layer_norm_backward", "the gradients of layer_norm", 1e-5,
        Operands{kOutputGradient, kInput, parameter("weight"), kInputGradient, gradient("grad_weight"),
                 gradient("grad_bias")},
        180)),
    OpRegistration(std::make_unique<RowNormOp<RowNormGradient>>(
        "rms_norm_backward", "the gradients of rms_norm", kRmsEps,
        Operands{kOutputGradient, kInput, parameter("weight"), kInputGradient, gradient("grad_weight")},
        180)),
};

}  // namespace
}  // namespace ulpfuzz::ops
