// One number from each row, and the running sum along it.
#include "core/error.hpp"
#include "reference/bounds/formula/formula_op.hpp"

namespace ulpfuzz {
namespace {

enum class Statistic { sum, mean, max, dot, norm, var, std };

template <class Math>
class Reduction {
 public:
  using Number = typename Math::Number;

  Reduction(const Math& math, const Tensors& inputs, const Case& test_case, Statistic statistic)
      : math_(math),
        inputs_(inputs),
        case_(test_case),
        rows_(test_case.dim("rows"), test_case.dim("cols"),
              [this, reduce = reducer_of(statistic)](Index row) { return (this->*reduce)(row); }) {}

  Number at(int /*operand*/, Index row) const { return rows_[row]; }

 private:
  using Reducer = Number (Reduction::*)(Index) const;

  static Reducer reducer_of(Statistic statistic) {
    switch (statistic) {
      case Statistic::sum: return &Reduction::sum;
      case Statistic::mean: return &Reduction::mean;
      case Statistic::max: return &Reduction::max;
      case Statistic::dot: return &Reduction::dot;
      case Statistic::norm: return &Reduction::norm;
      case Statistic::var: return &Reduction::variance;
      case Statistic::std: break;
    }
    return &Reduction::deviation;
  }

  Line x(Index row) const { return Line::row(inputs_.front(), row); }

  ULPFUZZ_FLATTEN Number total(typename Math::Sum sum, const Line& values, bool of_magnitudes = false) const {
    for (Index i = 0; i < values.size(); ++i)
      sum.add(math_.input(of_magnitudes ? std::fabs(values[i]) : values[i]));
    return sum.total();
  }

  Number sum(Index row) const { return total(math_.sum(Honest::in_blocks), x(row)); }
  Number mean(Index row) const { return total(math_.scalable_sum(), x(row)) / math_.scalar(x(row).size()); }

  Number max(Index row) const {
    const Line values = x(row);
    double maximum = -HUGE_VAL;
    for (Index i = 0; i < values.size(); ++i) {
      if (values[i] > maximum || std::isnan(values[i])) maximum = values[i];
    }
    return math_.input(maximum);
  }

  ULPFUZZ_FLATTEN Number dot(Index row) const {
    const Line left = x(row);
    const Line right = Line::row(inputs_[1], row);
    auto products = math_.sum(Honest::any_order);
    for (Index i = 0; i < left.size(); ++i) products.add(math_.product(left[i], right[i]));
    return products.total();
  }

  // BLAS keeps its sum of squares in range by rescaling it at each new maximum.
  Number norm(Index row) const {
    if (case_.attribute("p") == 1) return total(math_.sum(Honest::in_blocks), x(row), true);
    return sqrt(math_.rescaled(math_.sum_of_squares(x(row)), x(row).size()));
  }

  Number variance(Index row) const {
    const Index count = x(row).size();
    const Number biased = math_.moments(x(row)).variance;
    return case_.attribute("correction") == 0 ? biased
                                              : biased * (math_.scalar(count) / math_.scalar(count - 1));
  }

  Number deviation(Index row) const { return sqrt(variance(row)); }

  const Math& math_;
  const Tensors& inputs_;
  const Case& case_;
  PerGroup<Math, Number> rows_;
};

template <class Math>
class RunningSum {
 public:
  using Number = typename Math::Number;

  RunningSum(const Math& math, const Tensors& inputs, const Case& test_case)
      : math_(math),
        x_(inputs.front()),
        columns_(test_case.dim("cols")),
        stretches_per_row_(ceil_div(columns_, kStretch)),
        starts_(columns_ > kStretch ? test_case.dim("rows") : 0, columns_,
                [this](Index row) { return starts_in(row); }),
        stretches_(0, 0, [this](Index stretch) { return sums_in(Cell(stretch, stretches_per_row_)); }) {}

  Number at(int /*operand*/, Index position) const {
    const Cell cell(position, columns_);
    return stretches_[cell.row * stretches_per_row_ + cell.column / kStretch][cell.column % kStretch];
  }

 private:
  using Sum = typename Math::Sum;
  static constexpr Index kStretch = 1024;

  // The state of the sum before each stretch of a row.
  std::vector<Sum> starts_in(Index row) const {
    const Line values = Line::row(x_, row);
    std::vector<Sum> starts;
    Sum sum = math_.sum(Honest::any_order);
    for (Index i = 0; i < columns_; ++i) {
      if (i % kStretch == 0) starts.push_back(sum);
      sum.add(math_.input(values[i]));
    }
    return starts;
  }

  std::vector<Number> sums_in(Cell stretch) const {
    const Line values = Line::row(x_, stretch.row);
    Sum sum = stretch.column == 0 ? math_.sum(Honest::any_order) : starts_[stretch.row][stretch.column];
    std::vector<Number> sums;
    for (Index i = stretch.column * kStretch; i < columns_ && std::ssize(sums) < kStretch; ++i) {
      sum.add(math_.input(values[i]));
      sums.push_back(sum.total());
    }
    return sums;
  }

  const Math& math_;
  const TensorView& x_;
  Index columns_;
  Index stretches_per_row_;
  PerGroup<Math, std::vector<Sum>> starts_;
  PerGroup<Math, std::vector<Number>> stretches_;
};

struct ReductionSpec {
  Statistic statistic;
  std::string name;
  std::string summary;
  std::vector<AttributeSpec> attributes;
  bool may_be_empty = false;
  bool sums_exactly = true;
};

class ReductionOp final : public FormulaOp<Reduction, Statistic> {
 public:
  explicit ReductionOp(ReductionSpec spec)
      : FormulaOp(schema_of(spec), {.fast = 10, .precise = 3 * kPreciseTermCost, .fast_per_row = 200},
                  spec.statistic),
        spec_(std::move(spec)) {}

  bool sums_exactly() const override { return spec_.sums_exactly; }

 private:
  static OpSchema schema_of(const ReductionSpec& spec) {
    OpSchema schema{
        spec.name, spec.summary, row_dims(), spec.attributes, {matrix_operand("x", Access::input)}};
    if (spec.statistic == Statistic::dot) schema.operands.push_back(matrix_operand("y", Access::input));
    schema.operands.push_back({"out", Access::output, {"rows"}});
    return schema;
  }

  void validate_rules(const Case& test_case) const override {
    if (!spec_.may_be_empty && test_case.dim("cols") == 0)
      throw InputError(spec_.name + " needs at least one column");
    for (const auto& [name, value] : test_case.attributes) {
      if (name == "p") require_whole(test_case, name, 1, 2);
      if (name != "correction") continue;
      require_whole(test_case, name, 0, 1);
      if (value == 1 && test_case.dim("cols") == 1)
        throw InputError("correction=1 needs at least two columns");
    }
  }

  ReductionSpec spec_;
};

OpRegistration reduction(ReductionSpec spec) {
  return OpRegistration(std::make_unique<ReductionOp>(std::move(spec)));
}

const AttributeSpec kCorrection{"correction", 1, {0}};

const OpRegistration kReductionOps[] = {
    reduction({Statistic::sum, "sum", "the sum of each row", {}, true}),
    reduction({Statistic::mean, "mean", "the mean of each row"}),
    reduction({Statistic::max, "max", "the largest value in each row; NaN wins"}),
    reduction({Statistic::dot, "dot", "the sum of x * y in each row", {}, true}),
    reduction(
        {Statistic::norm, "norm", "the p-norm of each row, for p = 2 or 1", {{"p", 2, {1}}}, true, false}),
    reduction({Statistic::var,
               "var",
               "the variance of each row, over cols - correction",
               {kCorrection},
               false,
               false}),
    reduction({Statistic::std, "std", "the square root of var", {kCorrection}, false, false}),
    OpRegistration(std::make_unique<FormulaOp<RunningSum>>(
        OpSchema{"cumsum",
                 "the running sum along each row",
                 row_dims(),
                 {},
                 {matrix_operand("x", Access::input), matrix_operand("out", Access::output)}},
        FormulaCosts{.fast = 70, .precise = 2 * kPreciseTermCost})),
};

}  // namespace
}  // namespace ulpfuzz
