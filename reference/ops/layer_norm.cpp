// layer_norm and rms_norm along each row, and their gradients.
#include "reference/ops/layer_norm.hpp"

#include "reference/bounds/formula/formula_op.hpp"

namespace ulpfuzz::ops {
namespace {

template <template <class> class Formula>
class RowNormOp final : public FormulaOp<Formula> {
 public:
  RowNormOp(OpSchema schema, double fast_cost)
      : FormulaOp<Formula>(std::move(schema),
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

// The op and its gradients.
std::array<OpRegistration, 2> row_norm_ops(const std::string& name, const std::string& summary, double eps,
                                           bool has_bias) {
  OpSchema forward{name, summary, row_dims(), {{"eps", eps, {1e-3, 1e-6, 1e-12, 0}}}};
  forward.operands = {matrix_operand("x", Access::input),
                      {"weight", Access::input, {"cols"}, true},
                      matrix_operand("out", Access::output)};
  OpSchema backward = gradient_schema(forward);
  backward.summary = "the gradients of " + name;
  backward.operands.push_back({"grad_weight", Access::output, {"cols"}});
  if (has_bias) {
    forward.operands.insert(forward.operands.end() - 1, {"bias", Access::input, {"cols"}, true});
    backward.operands.push_back({"grad_bias", Access::output, {"cols"}});
  }
  return {OpRegistration(std::make_unique<RowNormOp<RowNorm>>(forward, 50)),
          OpRegistration(std::make_unique<RowNormOp<RowNormGradient>>(backward, 180))};
}

const auto kLayerNormOps =
    row_norm_ops("layer_norm", "out = (x - mean) / sqrt(var + eps) * weight + bias, in each row", 1e-5, true);
// PyTorch's default eps is the machine epsilon of the compute format.
const auto kRmsNormOps =
    row_norm_ops("rms_norm", "out = x / sqrt(mean(x^2) + eps) * weight, in each row", 0x1p-23, false);

}  // namespace
}  // namespace ulpfuzz::ops
