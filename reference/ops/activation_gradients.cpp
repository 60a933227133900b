// grad_x = grad_out * f'(x). Frameworks get sigmoid's and tanh's from the stored result of the forward op.
#include "reference/ops/activation_gradients.hpp"

#include "reference/bounds/formula/formula_op.hpp"

namespace ulpfuzz::ops {
namespace {

OpRegistration gradient_op(const std::string& forward, Activation activation, double fast_cost) {
  return OpRegistration(std::make_unique<FormulaOp<ActivationGradient, Activation>>(
      OpSchema{forward + "_backward",
               "the gradient of " + forward,
               row_dims(DimRole::other),
               {},
               {matrix_operand("grad_out", Access::input), matrix_operand("x", Access::input),
                matrix_operand("grad_x", Access::output)}},
      FormulaCosts{fast_cost, kPreciseFunctionCost / 4}, activation));
}

const OpRegistration kGradientOps[] = {
    gradient_op("relu", Activation::relu, 10), gradient_op("sigmoid", Activation::sigmoid, 100),
    gradient_op("tanh", Activation::tanh, 70), gradient_op("gelu", Activation::gelu, 130)};

}  // namespace
}  // namespace ulpfuzz::ops
