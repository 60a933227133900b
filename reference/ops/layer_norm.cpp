// layer_norm and rms_norm along each row, and their gradients.
#include "reference/bounds/formula/formula_op.hpp"
#include "reference/bounds/formula/standardized.hpp"

namespace ulpfuzz {
namespace {

// Only layer_norm, which subtracts the mean, has a bias.
bool centres(const Case& test_case) {
  return std::ranges::count(test_case.operands, is_gradient(test_case) ? "grad_bias" : "bias",
                            &Operand::name) > 0;
}

// Many models cast RMS norm's value back before they scale it.
DType unscaled_dtype(const Case& test_case) {
  return centres(test_case) || test_case.operand("weight").omitted ? DType::f64
                                                                   : test_case.operand("x").dtype;
}

template <class Math>
class RowNorm {
 public:
  RowNorm(const Math& math, const Tensors& inputs, const Case& test_case)
      : x_(inputs[0]),
        weight_(Line::vector(inputs[1], 1)),
        bias_(centres(test_case) ? Line::vector(inputs[2]) : Line::constant(0)),
        unscaled_dtype_(unscaled_dtype(test_case)),
        rows_(test_case.dim("rows"), test_case.dim("cols"),
              [&, centred = centres(test_case), eps = test_case.attribute("eps")](Index row) {
                return Standardized<Math>::of(math, Line::row(x_, row), centred, eps);
              }) {}

  typename Math::Number at(int /*operand*/, Index position) const {
    const Cell cell(position, x_.shape()[1]);
    return rows_[cell.row].scaled(cell.in(x_), weight_[cell.column], bias_[cell.column], unscaled_dtype_);
  }

 private:
  const TensorView& x_;
  Line weight_;
  Line bias_;
  DType unscaled_dtype_;
  PerGroup<Math, Standardized<Math>> rows_;
};

template <class Math>
class RowNormGradient {
 public:
  using Number = typename Math::Number;
  using Size = typename Math::Size;

  RowNormGradient(const Math& math, const Tensors& inputs, const Case& test_case)
      : math_(math),
        grad_out_(inputs[kGradOut]),
        x_(inputs[kX]),
        weight_(Line::vector(inputs[kWeight], 1)),
        centres_(centres(test_case)),
        eps_(test_case.attribute("eps")),
        unscaled_dtype_(unscaled_dtype(test_case)),
        forward_(
            test_case.dim("cols") > 0 ? test_case.dim("rows") : 0, test_case.dim("cols"),
            [this](Index row) { return Standardized<Math>::of(math_, Line::row(x_, row), centres_, eps_); },
            true),
        rows_(test_case.dim("rows"), test_case.dim("cols"),
              [this](Index row) {
                return StandardizedGradient<Math>(forward_[row], Line::row(grad_out_, row),
                                                  Line::row(x_, row), weight_, centres_, unscaled_dtype_);
              }),
        columns_(test_case.dim("cols"), test_case.dim("rows"),
                 [this](Index column) { return sum_column(column); }) {}

  Number at(int operand, Index position) const {
    if (operand != kGradX)
      return operand == kGradWeight ? columns_[position].weight : columns_[position].bias;
    const Cell cell(position, x_.shape()[1]);
    return rows_[cell.row].grad_x(cell.in(grad_out_), cell.in(x_), weight_[cell.column], 1);
  }

 private:
  enum OperandIndex { kGradOut, kX, kWeight, kGradX, kGradWeight };

  struct Column {
    Number weight;
    Number bias;
  };

  // Kernels commonly walk down a column in one chain.
  Column sum_column(Index column) const {
    const Line grad_out = Line::column(grad_out_, column);
    const Line x = Line::column(x_, column);
    auto weight = math_.sum(Honest::any_order);
    auto bias = math_.sum(Honest::any_order);
    for (Index i = 0; i < x.size(); ++i) {
      const Standardized<Math>& row = forward_[i];
      const Number g = math_.input(grad_out[i]);
      weight.add(math_.in_any_order(g * math_.stored(row.value(x[i]), unscaled_dtype_),
                                    span_of<Size>(grad_out[i], row.operands(x[i]), math_.size(row.invstd))));
      bias.add(g);
    }
    return {weight.total(), bias.total()};
  }

  const Math& math_;
  const TensorView& grad_out_;
  const TensorView& x_;
  Line weight_;
  bool centres_;
  double eps_;
  DType unscaled_dtype_;
  PerGroup<Math, Standardized<Math>> forward_;
  PerGroup<Math, StandardizedGradient<Math>> rows_;
  PerGroup<Math, Column> columns_;
};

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
}  // namespace ulpfuzz
