// The formulas of the reductions of a row, and of its running sum.
#pragma once

#include "reference/bounds/formula/formula.hpp"

namespace ulpfuzz::ops {

enum class Statistic { sum, mean, max, dot, norm, var, std };

template <class Math>
class Reduction {
 public:
  using Number = typename Math::Number;

  ULPFUZZ_PORTABLE Reduction(const Math& math, const PlainCase& inputs, ScreenTables& tables,
                             Statistic statistic)
      : math_(math),
        inputs_(inputs),
        p_(statistic == Statistic::norm ? inputs.attribute("p") : 0),
        correction_(
            statistic == Statistic::var || statistic == Statistic::std ? inputs.attribute("correction") : 0),
        rows_(tables, inputs.dim("rows"), inputs.dim("cols"),
              [this, statistic](Index row) { return reduce(statistic, row); }) {}

  ULPFUZZ_PORTABLE Number at(int /*operand*/, Index row) const { return rows_[row]; }

 private:
  ULPFUZZ_PORTABLE Number reduce(Statistic statistic, Index row) const {
    switch (statistic) {
      case Statistic::sum: return sum(row);
      case Statistic::mean: return mean(row);
      case Statistic::max: return max(row);
      case Statistic::dot: return dot(row);
      case Statistic::norm: return norm(row);
      case Statistic::var: return variance(row);
      case Statistic::std: break;
    }
    return deviation(row);
  }

  ULPFUZZ_PORTABLE Line x(Index row) const { return Line::row(inputs_[0], row); }

  ULPFUZZ_FLATTEN ULPFUZZ_PORTABLE Number total(typename Math::Sum sum, const Line& values,
                                                bool of_magnitudes = false) const {
    for (Index i = 0; i < values.size(); ++i)
      sum.add(math_.input(of_magnitudes ? std::fabs(values[i]) : values[i]));
    return sum.total();
  }

  ULPFUZZ_PORTABLE Number sum(Index row) const { return total(math_.sum(Honest::in_blocks), x(row)); }
  ULPFUZZ_PORTABLE Number mean(Index row) const {
    return total(math_.scalable_sum(), x(row)) / math_.scalar(x(row).size());
  }

  ULPFUZZ_PORTABLE Number max(Index row) const {
    const Line values = x(row);
    double maximum = -HUGE_VAL;
    for (Index i = 0; i < values.size(); ++i) {
      if (values[i] > maximum || std::isnan(values[i])) maximum = values[i];
    }
    return math_.input(maximum);
  }

  ULPFUZZ_FLATTEN ULPFUZZ_PORTABLE Number dot(Index row) const {
    const Line left = x(row);
    const Line right = Line::row(inputs_[1], row);
    auto products = math_.sum(Honest::any_order);
    for (Index i = 0; i < left.size(); ++i) products.add(math_.product(left[i], right[i]));
    return products.total();
  }

  // BLAS keeps its sum of squares in range by rescaling it at each new maximum.
  ULPFUZZ_PORTABLE Number norm(Index row) const {
    if (p_ == 1) return total(math_.sum(Honest::in_blocks), x(row), true);
    return sqrt(math_.rescaled(math_.sum_of_squares(x(row)), x(row).size()));
  }

  ULPFUZZ_PORTABLE Number variance(Index row) const {
    const Index count = x(row).size();
    const Number biased = math_.moments(x(row)).variance;
    return correction_ == 0 ? biased : biased * (math_.scalar(count) / math_.scalar(count - 1));
  }

  ULPFUZZ_PORTABLE Number deviation(Index row) const { return sqrt(variance(row)); }

  const Math& math_;
  const PlainCase& inputs_;
  double p_;
  double correction_;

  PerGroup<Math, Number> rows_;
};

template <class Math>
class RunningSum {
 public:
  using Number = typename Math::Number;

  ULPFUZZ_PORTABLE RunningSum(const Math& math, const PlainCase& inputs, ScreenTables& tables)
      : math_(math),
        x_(inputs[0]),
        columns_(inputs.dim("cols")),
        stretches_per_row_(ceil_div(columns_, kStretch)),
        starts_(
            tables, columns_ > kStretch ? inputs.dim("rows") : 0, stretches_per_row_, columns_,
            [this](Index row, auto put) { list_starts(row, put); }, true),
        stretches_(
            tables, inputs.dim("rows") * stretches_per_row_, lesser(columns_, kStretch),
            lesser(columns_, kStretch),
            [this](Index stretch, auto put) { list_sums(Cell(stretch, stretches_per_row_), put); }, false) {}

  ULPFUZZ_PORTABLE Number at(int /*operand*/, Index position) const {
    const Cell cell(position, columns_);
    return stretches_[cell.row * stretches_per_row_ + cell.column / kStretch][cell.column % kStretch];
  }

 private:
  using Sum = typename Math::Sum;
  static constexpr Index kStretch = Math::kIsScreen ? 64 : 1024;

  // The state of the sum before each stretch of a row.
  template <class Put>
  ULPFUZZ_PORTABLE void list_starts(Index row, Put put) const {
    const Line values = Line::row(x_, row);
    Sum sum = math_.sum(Honest::any_order);
    for (Index i = 0; i < columns_; ++i) {
      if (i % kStretch == 0) put(sum);
      sum.add(math_.input(values[i]));
    }
  }

  template <class Put>
  ULPFUZZ_PORTABLE void list_sums(Cell stretch, Put put) const {
    const Line values = Line::row(x_, stretch.row);
    Sum sum = stretch.column == 0 ? math_.sum(Honest::any_order) : starts_[stretch.row][stretch.column];
    for (Index i = stretch.column * kStretch; i < lesser(columns_, (stretch.column + 1) * kStretch); ++i) {
      sum.add(math_.input(values[i]));
      put(sum.total());
    }
  }

  const Math& math_;
  const TensorView& x_;
  Index columns_;
  Index stretches_per_row_;
  ListPerGroup<Math, Sum> starts_;
  ListPerGroup<Math, Number> stretches_;
};

}  // namespace ulpfuzz::ops
