// The formula of cross_entropy and its gradient.
#pragma once

#include "reference/bounds/formula/exponential_row.hpp"
#include "reference/bounds/formula/formula.hpp"

namespace ulpfuzz::ops {

enum LossReduction { kNone, kMean, kSum };

// Of a Case or a PlainCase.
template <class AnyCase>
ULPFUZZ_PORTABLE LossReduction reduction_of(const AnyCase& test_case) {
  return static_cast<LossReduction>(test_case.attribute("reduction"));
}

template <class Math>
class CrossEntropy {
 public:
  using Number = typename Math::Number;

  ULPFUZZ_PORTABLE CrossEntropy(const Math& math, const PlainCase& inputs, ScreenTables& tables)
      : math_(math),
        backward_(inputs.is_gradient()),
        grad_out_(inputs[0]),
        x_(inputs.operand("x")),
        labels_(Line::vector(inputs.operand("target"))),
        reduction_(reduction_of(inputs)),
        smoothing_(inputs.attribute("label_smoothing")),
        ignored_(inputs.attribute("ignore_index")),
        columns_(inputs.dim("cols")),
        batch_(
            tables, 1,
            (reduction_ == kMean ? labels_.size() / 4 : 0) + (backward_ && smoothing_ > 0 ? columns_ / 4 : 0),
            [this](Index /*only*/) { return Batch{count_rows(), sum_wanted()}; }, true),
        rows_(tables, labels_.size(), columns_, [this](Index row) { return summarise(row); }) {
    if (!backward_ && reduction_ != kNone) tables.note_terms(labels_.size());
  }

  ULPFUZZ_PORTABLE Number at(int /*operand*/, Index position) const {
    if (backward_) return gradient(Cell(position, columns_));
    if (reduction_ == kNone) return rows_[position].loss;
    auto losses = reduction_ == kMean ? math_.scalable_sum() : math_.sum(Honest::in_blocks);
    // Smoothing may sum over all rows and classes before it divides.
    auto surprises = math_.scalable_sum();
    for (Index number = 0; number < labels_.size(); ++number) {
      const Row& row = rows_[number];
      losses.add(row.loss);
      surprises.add(row.surprises);
    }
    const Number total = math_.with(losses.total(), overflow_of(surprises.total()));
    return reduction_ == kMean ? total / part(math_.scalar(batch_[0].counted_rows)) : total;
  }

 private:
  struct Batch {
    Index counted_rows;  // only for a mean
    Number wanted_total;
  };

  struct Row {
    ExponentialRow<Math> exponentials;
    Number loss;
    Number surprises;  // of all classes, with smoothing
  };

  // A framework works out a smoothed loss in two parts, the label's and that of all classes, by ops that each
  // return a tensor. A contract allows that with `partial_format`.
  ULPFUZZ_PORTABLE std::optional<DType> part_format() const {
    return smoothing_ > 0 ? math_.contract().partial_format : std::nullopt;
  }

  ULPFUZZ_PORTABLE Number part(const Number& x) const {
    const std::optional<DType> format = part_format();
    return format ? math_.stored(x, *format) : x;
  }

  // The overflow flags of a sum that is divided later.
  ULPFUZZ_PORTABLE unsigned overflow_of(const Number& sum) const {
    const std::optional<DType> format = part_format();
    return math_.flags(sum) | (format && math_.size(sum) > max_finite(*format) ? kAvoidableInfinity : 0U);
  }

  ULPFUZZ_PORTABLE Index count_rows() const {
    Index count = 0;
    for (Index row = 0; reduction_ == kMean && row < labels_.size(); ++row)
      count += labels_[row] != ignored_ ? 1 : 0;
    return count;
  }

  // The target probabilities of a row sum to 1, but the gradient of log_softmax, which autograd applies, adds
  // it up class by class.
  ULPFUZZ_PORTABLE Number sum_wanted() const {
    if (!backward_ || smoothing_ == 0 || labels_.size() == 0 || Math::kIsPrecise) return math_.exactly(1);
    const Number smoothing = math_.scalar(smoothing_);
    const Number share = smoothing / math_.scalar(columns_);
    auto shares = math_.sum(Honest::any_order);
    shares.add(math_.exactly(1) - smoothing);
    for (Index i = 0; i < columns_; ++i) shares.add(share);
    return shares.total();
  }

  // A framework may store the log-probabilities first.
  ULPFUZZ_PORTABLE Row summarise(Index number) const {
    const Line x = Line::row(x_, number);
    Row row{exponentials_of(math_, x), math_.exactly(0), math_.exactly(0)};
    if (backward_ || labels_[number] == ignored_) return row;
    const auto surprise = [&](Index i) {
      return -math_.stored(row.exponentials.log_probability(math_.input(x[i])), x_.dtype);
    };
    row.loss = surprise(static_cast<Index>(labels_[number]));
    if (smoothing_ == 0) return row;

    auto surprises = math_.scalable_sum();
    auto logits = math_.scalable_sum();
    for (Index i = 0; i < columns_; ++i) {
      surprises.add(surprise(i));
      logits.add(math_.input(x[i]));
    }
    row.surprises = surprises.total();
    const Number classes = math_.scalar(columns_);
    const Number average =
        math_.either(row.surprises / classes, row.exponentials.logsumexp() - logits.total() / classes);
    const Number smoothing = math_.scalar(smoothing_);
    // Also allows the form logsumexp - (1 - smoothing) * x[label] - smoothing * mean(x).
    row.loss = math_.rounded_at(part((math_.exactly(1) - smoothing) * row.loss) + part(smoothing * average),
                                4 * (math_.size(row.exponentials.logsumexp()) + math_.size(row.loss)));
    row.loss = math_.with(row.loss, overflow_of(row.surprises));
    return row;
  }

  ULPFUZZ_PORTABLE Number gradient(Cell cell) const {
    const ExponentialRow<Math>& row = rows_[cell.row].exponentials;
    const double g = Line::vector(grad_out_)[reduction_ == kNone ? cell.row : 0];
    if (labels_[cell.row] == ignored_) {
      // A kernel may clear an ignored row by multiplying it by zero, which keeps a NaN.
      return math_.with(math_.exactly(0),
                        std::isfinite(row.maximum()) && std::isfinite(g) ? 0U : kMayBeNonfinite);
    }
    const Number count = math_.scalar(reduction_ == kMean ? batch_[0].counted_rows : 1);
    const Number smoothing = math_.scalar(smoothing_);
    Number wanted = smoothing / math_.scalar(columns_);
    const bool is_label = labels_[cell.row] == static_cast<double>(cell.column);
    if (is_label) wanted = wanted + (math_.exactly(1) - smoothing);
    Number p = row.recovered_probability(math_.input(cell.in(x_)), x_.dtype, x_.dtype);
    if (smoothing_ > 0) p = math_.either(p, p * batch_[0].wanted_total);
    // The two terms may be scaled apart.
    const Number difference = math_.rounded_at(p - wanted, 4 * (math_.size(p) + math_.size(wanted)));
    // A fused kernel stores the gradient for g = 1 in its forward pass. With smoothing, each class's share of
    // g may underflow on its own.
    Number scaled = math_.either(difference * math_.stored(math_.input(g) / count, x_.dtype),
                                 math_.stored(difference / count, x_.dtype) * math_.input(g));
    if (part_format()) scaled = math_.either(scaled, gradient_by_parts(p, g, count, is_label));
    return math_.in_any_order(scaled, span_of<typename Math::Size>(g, smoothing_ > 0 ? columns_ : 1));
  }

  // Autograd gives each class its share of g, and then applies the gradient of log_softmax to those.
  ULPFUZZ_PORTABLE Number gradient_by_parts(const Number& p, double g, const Number& count,
                                            bool is_label) const {
    const auto share = [&](const Number& weight) {
      return part(part(math_.input(g) * weight) / part(count));
    };
    const Number smoothing = math_.scalar(smoothing_);
    const Number of_each = share(smoothing / math_.scalar(columns_));
    const Number of_label = part(of_each + share(math_.exactly(1) - smoothing));
    return p * (of_label + math_.scalar(columns_ - 1) * of_each) - (is_label ? of_label : of_each);
  }

  const Math& math_;
  bool backward_;
  const TensorView& grad_out_;
  const TensorView& x_;
  Line labels_;
  LossReduction reduction_;
  double smoothing_;
  double ignored_;
  Index columns_;
  PerGroup<Math, Batch> batch_;
  PerGroup<Math, Row> rows_;
};

}  // namespace ulpfuzz::ops
