// The formulas of layer_norm, rms_norm and their gradients.
#pragma once

#include "reference/bounds/formula/formula.hpp"
#include "reference/bounds/formula/standardized.hpp"

namespace ulpfuzz::ops {

// Only layer_norm, which subtracts the mean, has a bias.
ULPFUZZ_PORTABLE bool centres(const PlainCase& inputs) {
  return inputs.has_operand("bias") || inputs.has_operand("grad_bias");
}

// Many models cast RMS norm's value back before they scale it.
ULPFUZZ_PORTABLE DType unscaled_dtype(const PlainCase& inputs) {
  return centres(inputs) || !inputs.operand("weight").present() ? DType::f64 : inputs.operand("x").dtype;
}

template <class Math>
class RowNorm {
 public:
  ULPFUZZ_PORTABLE RowNorm(const Math& math, const PlainCase& inputs, ScreenTables& tables)
      : x_(inputs[0]),
        weight_(Line::vector(inputs[1], 1)),
        bias_(centres(inputs) ? Line::vector(inputs[2]) : Line::constant(0)),
        unscaled_dtype_(unscaled_dtype(inputs)),
        rows_(tables, inputs.dim("rows"), inputs.dim("cols"),
              [&, centred = centres(inputs), eps = inputs.attribute("eps")](Index row) {
                return Standardized<Math>::of(math, Line::row(x_, row), centred, eps);
              }) {}

  ULPFUZZ_PORTABLE typename Math::Number at(int /*operand*/, Index position) const {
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

  ULPFUZZ_PORTABLE RowNormGradient(const Math& math, const PlainCase& inputs, ScreenTables& tables)
      : math_(math),
        grad_out_(inputs[kGradOut]),
        x_(inputs[kX]),
        weight_(Line::vector(inputs[kWeight], 1)),
        centres_(centres(inputs)),
        eps_(inputs.attribute("eps")),
        unscaled_dtype_(unscaled_dtype(inputs)),
        forward_(
            tables, inputs.dim("cols") > 0 ? inputs.dim("rows") : 0, inputs.dim("cols"),
            [this](Index row) { return Standardized<Math>::of(math_, Line::row(x_, row), centres_, eps_); },
            true),
        rows_(tables, inputs.dim("rows"), inputs.dim("cols"),
              [this](Index row) {
                return StandardizedGradient<Math>(forward_[row], Line::row(grad_out_, row),
                                                  Line::row(x_, row), weight_, centres_, unscaled_dtype_);
              }),
        columns_(tables, inputs.dim("cols"), inputs.dim("rows"),
                 [this](Index column) { return sum_column(column); }) {}

  ULPFUZZ_PORTABLE Number at(int operand, Index position) const {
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
  ULPFUZZ_PORTABLE Column sum_column(Index column) const {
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

}  // namespace ulpfuzz::ops
