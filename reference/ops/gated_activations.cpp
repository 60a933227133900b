// SiLU and tanh GELU, alone and as the gate of a feed-forward layer, and their gradients.
#include "reference/ops/gated_activations.hpp"

#include "reference/bounds/formula/formula_op.hpp"

namespace ulpfuzz::ops {
namespace {

// The op and its gradients.
std::array<OpRegistration, 2> activation_ops(const std::string& name, const std::string& summary, Gate gate,
                                             const std::vector<std::string>& inputs) {
  OpSchema forward{name, summary, row_dims(DimRole::other)};
  for (const std::string& input : inputs) forward.operands.push_back(matrix_operand(input, Access::input));
  forward.operands.push_back(matrix_operand("out", Access::output));
  OpSchema backward = gradient_schema(forward);
  backward.operands.pop_back();
  for (const std::string& input : inputs)
    backward.operands.push_back(matrix_operand("grad_" + input, Access::output));
  const auto op = [gate](const OpSchema& schema, double fast_cost) {
    const FormulaCosts costs{gate == Gate::silu ? fast_cost : 2 * fast_cost, kPreciseFunctionCost / 2};
    return OpRegistration(std::make_unique<FormulaOp<GatedActivation, Gate>>(schema, costs, gate));
  };
  return {op(forward, 80), op(backward, 110 * static_cast<double>(inputs.size()))};
}

const std::array<OpRegistration, 2> kGatedActivationOps[] = {
    activation_ops("silu", "out = x / (1 + e^-x)", Gate::silu, {"x"}),
    activation_ops("gelu_tanh", "out = x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3)))",
                   Gate::gelu_tanh, {"x"}),
    activation_ops("swiglu", "out = silu(gate) * up", Gate::silu, {"gate", "up"}),
    activation_ops("geglu", "out = gelu_tanh(gate) * up", Gate::gelu_tanh, {"gate", "up"})};

}  // namespace
}  // namespace ulpfuzz::ops
