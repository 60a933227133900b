// torch.nn.functional.cross_entropy on logits and class labels, and its gradient.
#include "core/arrays/user_array.hpp"
#include "core/case_json.hpp"
#include "core/error.hpp"
#include "core/quantity.hpp"
#include "core/recipe_catalog.hpp"
#include "reference/bounds/formula/exponential_row.hpp"
#include "reference/bounds/formula/formula_op.hpp"

namespace ulpfuzz {
namespace {

enum LossReduction { kNone, kMean, kSum };

LossReduction reduction_of(const Case& test_case) {
  return static_cast<LossReduction>(test_case.attribute("reduction"));
}

template <class Math>
class CrossEntropy {
 public:
  using Number = typename Math::Number;

  CrossEntropy(const Math& math, const Tensors& inputs, const Case& test_case)
      : math_(math),
        backward_(is_gradient(test_case)),
        grad_out_(inputs.front()),
        x_(inputs[test_case.operand_number("x")]),
        labels_(Line::vector(inputs[test_case.operand_number("target")])),
        reduction_(reduction_of(test_case)),
        smoothing_(test_case.attribute("label_smoothing")),
        ignored_(test_case.attribute("ignore_index")),
        columns_(test_case.dim("cols")),
        counted_rows_(count_rows()),
        wanted_total_(sum_wanted()),
        rows_(labels_.size(), columns_, [this](Index row) { return summarise(row); }) {}

  Number at(int /*operand*/, Index position) const {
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
    return reduction_ == kMean ? total / part(math_.scalar(counted_rows_)) : total;
  }

 private:
  struct Row {
    ExponentialRow<Math> exponentials;
    Number loss;
    Number surprises;  // of all classes, with smoothing
  };

  // A framework works out a smoothed loss in two parts, the label's and that of all classes, by ops that each
  // return a tensor. A contract allows that with `partial_format`.
  std::optional<DType> part_format() const {
    return smoothing_ > 0 ? math_.contract().partial_format : std::nullopt;
  }

  Number part(const Number& x) const {
    const std::optional<DType> format = part_format();
    return format ? math_.stored(x, *format) : x;
  }

  // The overflow flags of a sum that is divided later.
  unsigned overflow_of(const Number& sum) const {
    const std::optional<DType> format = part_format();
    return math_.flags(sum) | (format && math_.size(sum) > max_finite(*format) ? kAvoidableInfinity : 0U);
  }

  Index count_rows() const {
    Index count = 0;
    for (Index row = 0; row < labels_.size(); ++row) count += labels_[row] != ignored_ ? 1 : 0;
    return count;
  }

  // The target probabilities of a row sum to 1, but the gradient of log_softmax, which autograd applies, adds
  // it up class by class.
  Number sum_wanted() const {
    if (!backward_ || smoothing_ == 0 || labels_.size() == 0 || Math::kIsPrecise) return math_.exactly(1);
    const Number smoothing = math_.scalar(smoothing_);
    const Number share = smoothing / math_.scalar(columns_);
    auto shares = math_.sum(Honest::any_order);
    shares.add(math_.exactly(1) - smoothing);
    for (Index i = 0; i < columns_; ++i) shares.add(share);
    return shares.total();
  }

  // A framework may store the log-probabilities first.
  Row summarise(Index number) const {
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

  Number gradient(Cell cell) const {
    const ExponentialRow<Math>& row = rows_[cell.row].exponentials;
    const double g = Line::vector(grad_out_)[reduction_ == kNone ? cell.row : 0];
    if (labels_[cell.row] == ignored_) {
      // A kernel may clear an ignored row by multiplying it by zero, which keeps a NaN.
      return math_.with(math_.exactly(0),
                        std::isfinite(row.maximum()) && std::isfinite(g) ? 0U : kMayBeNonfinite);
    }
    const Number count = math_.scalar(reduction_ == kMean ? counted_rows_ : 1);
    const Number smoothing = math_.scalar(smoothing_);
    Number wanted = smoothing / math_.scalar(columns_);
    const bool is_label = labels_[cell.row] == static_cast<double>(cell.column);
    if (is_label) wanted = wanted + (math_.exactly(1) - smoothing);
    Number p = row.recovered_probability(math_.input(cell.in(x_)), x_.dtype, x_.dtype);
    if (smoothing_ > 0) p = math_.either(p, p * wanted_total_);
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
  Number gradient_by_parts(const Number& p, double g, const Number& count, bool is_label) const {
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
  Index counted_rows_;
  Number wanted_total_;
  PerGroup<Math, Row> rows_;
};

class CrossEntropyOp final : public FormulaOp<CrossEntropy> {
 public:
  CrossEntropyOp(std::string name, std::string summary, std::vector<OperandSpec> operands, double fast_cost)
      : FormulaOp({.name = std::move(name),
                   .summary = std::move(summary),
                   .dims = row_dims(),
                   .attributes = {{"reduction", kMean, {kNone, kNone, kSum}, {"none", "mean", "sum"}},
                                  {"label_smoothing", 0, {0.1, 0.1, 0.5, 1}},
                                  {"ignore_index", -100, {0, 1}}},
                   .operands = std::move(operands),
                   .derived_dims = {{"losses", "row", 1, DimRole::row}}},
                  {.fast = fast_cost, .precise = kPreciseExpCost, .fast_per_row = 400}) {}

  bool rows_are_independent(const Case& test_case) const override { return reduction_of(test_case) == kNone; }

 private:
  double precise_terms(const Case& test_case) const override {
    return static_cast<double>(test_case.dim("cols") + 4) *
           static_cast<double>(extent(test_case, "losses") == 1 ? test_case.dim("rows") : 1);
  }

  Index derived_extent(const Case& test_case, std::string_view /*dim*/) const override {
    return test_case.attribute("reduction") == 0 ? test_case.dim("rows") : 1;
  }

  void validate_rules(const Case& test_case) const override {
    if (test_case.dim("cols") == 0) throw InputError("cross_entropy needs at least one class");
    require_range(test_case, "label_smoothing", 0, 1);
    require_whole(test_case, "ignore_index", -kLargestDim, kLargestDim);
    const Operand& labels = test_case.operand("target");
    const auto require_label = [&](double label) {
      const bool is_class =
          label >= 0 && label < static_cast<double>(test_case.dim("cols")) && label == std::floor(label);
      if (is_class || label == test_case.attribute("ignore_index")) return;
      throw InputError("operand target: a label must be ignore_index, or a whole number from 0 to " +
                       with_commas(test_case.dim("cols") - 1));
    };
    for (const double label : labels.literal) require_label(label);
    for (const Override& entry : labels.overrides) require_label(entry.value);
    if (labels.file) for_each_file_value(labels, {test_case.dim("rows")}, require_label);
    if (labels.file || !labels.literal.empty()) return;
    if (labels.recipe.sign != Sign::natural ||
        (labels.recipe.kind != RecipeKind::labels && labels.recipe.kind != RecipeKind::constant))
      throw InputError("operand target: its values are the recipe labels, one number or a list");
    require_label(labels.recipe.kind == RecipeKind::constant ? value_of(labels.recipe)
                                                             : static_cast<double>(labels.recipe.count - 1));
  }
};

const OperandSpec kClassLogits = matrix_operand("x", Access::input, Content::logits);
const OperandSpec kLabels{.name = "target",
                          .access = Access::input,
                          .axes = {"rows"},
                          .content = Content::labels,
                          .label_dim = "cols",
                          .ignored_label = "ignore_index"};

const OpRegistration kCrossEntropy(std::make_unique<CrossEntropyOp>(
    "cross_entropy", "-log_softmax(x)[target] of each row, or the mean or sum of those",
    std::vector<OperandSpec>{kClassLogits, kLabels, {"out", Access::output, {"losses"}}}, 60));
const OpRegistration kCrossEntropyBackward(
    std::make_unique<CrossEntropyOp>("cross_entropy_backward", "the gradient of cross_entropy",
                                     std::vector<OperandSpec>{{"grad_out", Access::input, {"losses"}},
                                                              kClassLogits,
                                                              kLabels,
                                                              matrix_operand("grad_x", Access::output)},
                                     300));

}  // namespace
}  // namespace ulpfuzz
