// The formula of softmax, log_softmax, logsumexp and their gradients.
#pragma once

#include "reference/bounds/formula/exponential_row.hpp"
#include "reference/bounds/formula/formula.hpp"

namespace ulpfuzz::ops {

enum class SoftmaxKind { softmax, log_softmax, logsumexp };

template <class Math>
class Softmax {
 public:
  using Number = typename Math::Number;

  ULPFUZZ_PORTABLE Softmax(const Math& math, const PlainCase& inputs, ScreenTables& tables,
                           SoftmaxKind function)
      : math_(math),
        function_(function),
        backward_(inputs.is_gradient()),
        grad_out_(inputs[0]),
        x_(inputs[backward_ ? 1 : 0]),
        columns_(inputs.dim("cols")),
        rows_(tables, inputs.dim("rows"), columns_, [this](Index row) { return summarise(row); }) {}

  ULPFUZZ_PORTABLE Number at(int /*operand*/, Index position) const {
    if (function_ == SoftmaxKind::logsumexp && !backward_) {
      const ExponentialRow<Math>& row = rows_[position].exponentials;
      if (std::isfinite(row.maximum())) return row.logsumexp();
      return math_.with(math_.exactly(row.maximum()), row.maximum() > 0 ? kMayBeNonfinite : 0U);
    }
    const Cell cell(position, columns_);
    const Row& row = rows_[cell.row];
    const Number x = math_.input(cell.in(x_));
    if (backward_) return gradient(row, cell, probability(row.exponentials, x));
    return function_ == SoftmaxKind::softmax ? row.exponentials.probability(x)
                                             : row.exponentials.log_probability(x);
  }

 private:
  struct Row {
    ExponentialRow<Math> exponentials;
    Number gradient_sum;  // of grad_out, times the probabilities for softmax
  };

  // From what the forward op stored.
  ULPFUZZ_PORTABLE Number probability(const ExponentialRow<Math>& row, const Number& x) const {
    if (function_ == SoftmaxKind::softmax) return row.recovered_probability(x, x_.dtype, DType::f64);
    const Number recovered = row.recovered_probability(x, x_.dtype, x_.dtype);
    if (function_ == SoftmaxKind::log_softmax) return recovered;
    return math_.either(recovered, math_.shifted_exp(x - math_.stored(row.logsumexp(), x_.dtype), 0));
  }

  ULPFUZZ_PORTABLE Number weighted(const Number& g, const Number& p) const {
    return math_.stored(g * p, x_.dtype);
  }

  ULPFUZZ_PORTABLE Row summarise(Index number) const {
    const Line x = Line::row(x_, number);
    Row row{exponentials_of(math_, x)};
    if (!backward_ || function_ == SoftmaxKind::logsumexp) return row;
    const Line grad_out = Line::row(grad_out_, number);
    auto sum = math_.sum(Honest::in_blocks);
    for (Index i = 0; i < columns_; ++i) {
      const Number g = math_.input(grad_out[i]);
      sum.add(function_ == SoftmaxKind::softmax
                  ? weighted(g, probability(row.exponentials, math_.input(x[i])))
                  : g);
    }
    row.gradient_sum = sum.total();
    return row;
  }

  ULPFUZZ_PORTABLE Number gradient(const Row& row, Cell cell, const Number& p) const {
    if (function_ == SoftmaxKind::logsumexp) return math_.input(Line::vector(grad_out_)[cell.row]) * p;
    const Number g = math_.input(cell.in(grad_out_));
    if (function_ == SoftmaxKind::log_softmax) return g - p * row.gradient_sum;
    return math_.either(p * (g - row.gradient_sum), weighted(g, p) - p * row.gradient_sum);
  }

  const Math& math_;
  SoftmaxKind function_;
  bool backward_;
  const TensorView& grad_out_;
  const TensorView& x_;
  Index columns_;
  PerGroup<Math, Row> rows_;
};

}  // namespace ulpfuzz::ops
