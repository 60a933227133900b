// softmax, log_softmax and logsumexp along each row, and their gradients.
#include "core/error.hpp"
#include "reference/bounds/formula/exponential_row.hpp"
#include "reference/bounds/formula/formula_op.hpp"

namespace ulpfuzz {
namespace {

enum class Function { softmax, log_softmax, logsumexp };

template <class Math>
class Softmax {
 public:
  using Number = typename Math::Number;

  Softmax(const Math& math, const Tensors& inputs, const Case& test_case, Function function)
      : math_(math),
        function_(function),
        backward_(is_gradient(test_case)),
        grad_out_(inputs.front()),
        x_(inputs[backward_ ? 1 : 0]),
        columns_(test_case.dim("cols")),
        rows_(test_case.dim("rows"), columns_, [this](Index row) { return summarise(row); }) {}

  Number at(int /*operand*/, Index position) const {
    if (function_ == Function::logsumexp && !backward_) {
      const ExponentialRow<Math>& row = rows_[position].exponentials;
      if (std::isfinite(row.maximum())) return row.logsumexp();
      return math_.with(math_.exactly(row.maximum()), row.maximum() > 0 ? kMayBeNonfinite : 0U);
    }
    const Cell cell(position, columns_);
    const Row& row = rows_[cell.row];
    const Number x = math_.input(cell.in(x_));
    if (backward_) return gradient(row, cell, probability(row.exponentials, x));
    return function_ == Function::softmax ? row.exponentials.probability(x)
                                          : row.exponentials.log_probability(x);
  }

 private:
  struct Row {
    ExponentialRow<Math> exponentials;
    Number gradient_sum;  // of grad_out, times the probabilities for softmax
  };

  // From what the forward op stored.
  Number probability(const ExponentialRow<Math>& row, const Number& x) const {
    if (function_ == Function::softmax) return row.recovered_probability(x, x_.dtype, DType::f64);
    const Number recovered = row.recovered_probability(x, x_.dtype, x_.dtype);
    if (function_ == Function::log_softmax) return recovered;
    return math_.either(recovered, math_.shifted_exp(x - math_.stored(row.logsumexp(), x_.dtype), 0));
  }

  Number weighted(const Number& g, const Number& p) const { return math_.stored(g * p, x_.dtype); }

  Row summarise(Index number) const {
    const Line x = Line::row(x_, number);
    Row row{exponentials_of(math_, x)};
    if (!backward_ || function_ == Function::logsumexp) return row;
    const Line grad_out = Line::row(grad_out_, number);
    auto sum = math_.sum(Honest::in_blocks);
    for (Index i = 0; i < columns_; ++i) {
      const Number g = math_.input(grad_out[i]);
      sum.add(function_ == Function::softmax ? weighted(g, probability(row.exponentials, math_.input(x[i])))
                                             : g);
    }
    row.gradient_sum = sum.total();
    return row;
  }

  Number gradient(const Row& row, Cell cell, const Number& p) const {
    if (function_ == Function::logsumexp) return math_.input(Line::vector(grad_out_)[cell.row]) * p;
    const Number g = math_.input(cell.in(grad_out_));
    if (function_ == Function::log_softmax) return g - p * row.gradient_sum;
    return math_.either(p * (g - row.gradient_sum), weighted(g, p) - p * row.gradient_sum);
  }

  const Math& math_;
  Function function_;
  bool backward_;
  const TensorView& grad_out_;
  const TensorView& x_;
  Index columns_;
  PerGroup<Math, Row> rows_;
};

class SoftmaxOp final : public FormulaOp<Softmax, Function> {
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

OpRegistration forward(const std::string& name, Function function, const std::string& summary) {
  const bool per_row = function == Function::logsumexp;
  return OpRegistration(std::make_unique<SoftmaxOp>(
      OpSchema{name, summary, row_dims(), {}, {kLogits, result("out", Access::output, per_row)}},
      FormulaCosts{.fast = 100, .precise = kPreciseExpCost, .fast_per_row = 300}, function));
}

OpRegistration backward(const std::string& name, Function function) {
  const bool per_row = function == Function::logsumexp;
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
    forward("softmax", Function::softmax, "out = e^x / sum(e^x), in each row"),
    forward("log_softmax", Function::log_softmax, "out = x - ln sum(e^x), in each row"),
    forward("logsumexp", Function::logsumexp, "out = ln sum(e^x), for each row"),
    backward("softmax", Function::softmax),
    backward("log_softmax", Function::log_softmax),
    backward("logsumexp", Function::logsumexp),
};

}  // namespace
}  // namespace ulpfuzz
