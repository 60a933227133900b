// torch.nn.functional.scaled_dot_product_attention without dropout, and its gradients.
// Fused kernels round the probabilities, and their gradients, to the operands' dtype for their tensor cores.
#include "core/error.hpp"
#include "reference/bounds/formula/exponential_row.hpp"
#include "reference/bounds/formula/formula_op.hpp"
#include "reference/op/workloads.hpp"

namespace ulpfuzz {
namespace {

template <class Math>
class Attention {
 public:
  using Number = typename Math::Number;
  using Size = typename Math::Size;
  static constexpr bool kErrsAtRandom = true;

  Attention(const Math& math, const Tensors& inputs, const Case& test_case)
      : math_(math),
        backward_(is_gradient(test_case)),
        grad_out_(inputs.front()),
        query_(inputs[test_case.operand_number("query")]),
        key_(inputs[test_case.operand_number("key")]),
        value_(inputs[test_case.operand_number("value")]),
        mask_(inputs[test_case.operand_number("attn_mask")]),
        causal_(test_case.attribute("is_causal") != 0),
        heads_(test_case.dim("heads")),
        queries_(test_case.dim("queries")),
        keys_(test_case.dim("keys")),
        width_(test_case.dim("head_dim")),
        scale_(test_case.attribute("scale") != 0 ? math.scalar(test_case.attribute("scale"))
                                                 : math.inverse_deviation(math.scalar(width_), 0)),
        rows_(backward_ ? 0 : test_case.dim("batch") * heads_ * queries_, keys_,
              [this](Index row) { return attend(Query(*this, row / queries_, row % queries_)); }),
        gradients_(backward_ ? test_case.dim("batch") * heads_ : 0, queries_ * keys_,
                   [this](Index head) { return differentiate(head); }) {}

  Number at(int operand, Index position) const {
    if (!backward_) return rows_[position / width_][position % width_];
    const Index per_head = (operand == kGradQuery ? queries_ : keys_) * width_;
    return gradients_[position / per_head][operand - kGradQuery][position % per_head];
  }

 private:
  using Sum = typename Math::Sum;
  using Numbers = std::vector<Number>;
  static constexpr int kGradQuery = 5;

  Line line(const TensorView& tensor, Index head, Index row) const {
    return Line::along(tensor, 3, {head / heads_, head % heads_, row, 0});
  }

  static bool is_finite(const Line& values) {
    for (Index i = 0; i < values.size(); ++i) {
      if (!std::isfinite(values[i])) return false;
    }
    return true;
  }

  Number factor(double input) const { return math_.factor(math_.input(input)); }
  Number narrowed(const Number& x) const { return math_.factor(math_.stored(x, query_.dtype)); }

  Number dot(const Line& left, const Line& right) const {
    Sum sum = math_.sum(Honest::any_order);
    for (Index d = 0; d < width_; ++d) sum.add_weighted(factor(left[d]), factor(right[d]));
    return sum.total();
  }

  void add_scaled(const Number& weight, const Line& factors, Sum* sums) const {
    for (Index d = 0; d < width_; ++d) sums[d].add_weighted(weight, factor(factors[d]));
  }

  std::vector<Sum> empty_sums(Index count) const {
    return std::vector<Sum>(static_cast<std::size_t>(count), math_.sum(Honest::any_order));
  }

  // One query's scores against the keys that it sees.
  struct Query {
    Query(const Attention& op, Index head_in, Index number)
        : head(head_in), values(op.line(op.query_, head, number)) {
      const Math& math = op.math_;
      const Line mask = op.mask_.present() ? op.line(op.mask_, head, number) : Line::constant(0);
      const bool keeps = op.mask_.dtype == DType::boolean;
      for (Index k = 0; k < op.keys_; ++k) {
        const Line key = op.line(op.key_, head, k);
        const Number product = op.dot(values, key);
        // The scale may go to the query or the key first, where it can underflow. A base-2 kernel also folds
        // in log2(e), and subtracts the maximum only afterwards.
        Number score = math.in_any_order(product * op.scale_, span_of<Size>(op.width_, math.size(op.scale_)) *
                                                                  (largest(values) + largest(key)));
        const unsigned of_product = math.flags(score);
        if (!keeps) score = score + math.input(mask[k]);
        score = math.rounded_at(score, 4 * math.size(score));
        if ((op.causal_ && k > number) || (keeps ? mask[k] == 0 : mask[k] == -HUGE_VAL)) {
          // A kernel may skip a hidden key, or may multiply what it brings by zero.
          const bool harmless = std::fabs(math.rough(product * op.scale_)) + math.size(product) <
                                    max_finite(math.contract().compute) / 4 &&
                                mask[k] < HUGE_VAL && is_finite(op.line(op.value_, head, k));
          if (!harmless) flags |= kMayBeNonfinite;
          flags |= math.flags(product);
          continue;
        }
        // An infinite score's sign, and so whether its key counts, depends on the order of evaluation.
        if (std::isinf(math.rough(score))) flags |= kUnspecified;
        flags |= after_absorbing(of_product, std::isnan(math.rough(score)));
        seen.push_back(k);
        scores.push_back(score);
      }
      exponentials = {math, std::ssize(scores), [&](Index i) { return scores[i]; }};
    }

    static Size largest(const Line& line) {
      Size size = 1;
      for (Index i = 0; i < line.size(); ++i) size = std::max<Size>(size, std::fabs(line[i]));
      return size;
    }

    Index head;
    Line values;
    std::vector<Index> seen;
    Numbers scores;
    ExponentialRow<Math> exponentials;
    unsigned flags = 0;
  };

  // The exponentials are rounded before the division, or the probabilities after it.
  Numbers attend(const Query& query) const {
    if (query.seen.empty())
      return Numbers(static_cast<std::size_t>(width_), math_.with(math_.exactly(0), kUnspecified));
    const Number& total = query.exponentials.total();
    std::vector<Sum> sums = empty_sums(width_);
    Size reach = 1;  // an online softmax may weigh every value by 1 before it meets the maximum
    for (std::size_t i = 0; i < query.seen.size(); ++i) {
      reach += Query::largest(line(value_, query.head, query.seen[i]));
      const Number exponential = math_.rescaled(query.exponentials.exponential(query.scores[i]), keys_);
      add_scaled(math_.factor(math_.stored(exponential, query_.dtype, math_.size(total))),
                 line(value_, query.head, query.seen[i]), sums.data());
    }
    Numbers out;
    for (const Sum& sum : sums)
      out.push_back(math_.with(math_.in_any_order(sum.total() / total, reach), query.flags));
    return out;
  }

  // With p the probabilities and dp = grad_out . value, the scores' gradient is p * (dp - sum(p * dp)).
  std::array<Numbers, 3> differentiate(Index head) const {
    std::array sums{empty_sums(queries_ * width_), empty_sums(keys_ * width_), empty_sums(keys_ * width_)};
    auto& [grad_query, grad_key, grad_value] = sums;
    unsigned flags = 0;
    Size span = 1;
    for (Index number = 0; number < queries_; ++number) {
      const Query query(*this, head, number);
      const Line grad_out = line(grad_out_, head, number);
      flags |= query.flags;
      if (query.seen.empty()) {
        // A query that sees no key may get any gradient, and may add 0 or NaN to the other gradients.
        flags |= kMayBeNonfinite;
        for (Index d = 0; d < width_; ++d)
          grad_query[number * width_ + d].add(math_.with(math_.exactly(0), kUnspecified));
        continue;
      }

      Numbers probabilities;
      Numbers slopes;
      Sum by_keys = math_.sum(Honest::any_order);
      for (std::size_t i = 0; i < query.seen.size(); ++i) {
        probabilities.push_back(
            query.exponentials.recovered_probability(query.scores[i], query_.dtype, DType::f64));
        slopes.push_back(dot(grad_out, line(value_, head, query.seen[i])));
        by_keys.add_weighted(probabilities.back(), slopes.back());
      }
      const Number mean_slope = math_.either(by_keys.total(), mean_slope_from_output(query, grad_out));
      for (std::size_t i = 0; i < query.seen.size(); ++i) {
        const Index k = query.seen[i];
        // The scale may be applied before the rounding or after it.
        const Number change =
            probabilities[i] *
            math_.rounded_at(slopes[i] - mean_slope, math_.size(slopes[i]) + math_.size(mean_slope));
        const Number grad_score = math_.either(narrowed(change) * scale_, narrowed(change * scale_));
        add_scaled(grad_score, line(key_, head, k), &grad_query[number * width_]);
        add_scaled(grad_score, query.values, &grad_key[k * width_]);
        add_scaled(math_.factor(probabilities[i]), grad_out, &grad_value[k * width_]);
      }
      span = std::max(span, Query::largest(grad_out) * Query::largest(query.values));
      if (!is_finite(grad_out) || !is_finite(query.values)) flags |= kMayBeNonfinite;
      flags |= math_.flags(mean_slope) & ~kUnspecified;
    }
    return totals(sums, head, span, flags);
  }

  // Fused kernels get sum(p * dp) as grad_out . out, from the stored output.
  Number mean_slope_from_output(const Query& query, const Line& grad_out) const {
    Sum sum = math_.sum(Honest::any_order);
    if constexpr (!Math::kIsPrecise) {
      const Numbers out = attend(query);
      for (Index d = 0; d < width_; ++d)
        sum.add_weighted(math_.stored(out[d], query_.dtype), factor(grad_out[d]));
    }
    return sum.total();
  }

  // A NaN or an overflow anywhere in a head can reach all its gradients through a product with zero.
  std::array<Numbers, 3> totals(const std::array<std::vector<Sum>, 3>& sums, Index head, Size span,
                                unsigned flags) const {
    Size of_keys = 1;
    for (Index k = 0; k < keys_; ++k)
      of_keys =
          std::max(of_keys, Query::largest(line(key_, head, k)) * Query::largest(line(value_, head, k)));
    span *= span_of<Size>(of_keys, width_, std::max(queries_, keys_), math_.size(scale_),
                          1 / math_.rough(scale_));
    std::array<Numbers, 3> gradients;
    for (std::size_t i = 0; i < sums.size(); ++i) {
      // The query's and the key's gradients may be summed first and scaled afterwards.
      const bool is_scaled = i + 1 < sums.size();
      for (const Sum& sum : sums[i]) {
        const Number total = math_.by_way_of(sum.total(), is_scaled ? sum.reach() / math_.rough(scale_) : 0);
        gradients[i].push_back(math_.with(math_.in_any_order(total, span), flags));
      }
    }
    return gradients;
  }

  const Math& math_;
  bool backward_;
  const TensorView& grad_out_;
  const TensorView& query_;
  const TensorView& key_;
  const TensorView& value_;
  const TensorView& mask_;
  bool causal_;
  Index heads_;
  Index queries_;
  Index keys_;
  Index width_;
  Number scale_;
  PerGroup<Math, Numbers> rows_;
  PerGroup<Math, std::array<Numbers, 3>> gradients_;
};

OperandSpec per_query(std::string name, Access access) {
  return {std::move(name), access, {"batch", "heads", "queries", "head_dim"}};
}
OperandSpec per_key(std::string name, Access access) {
  return {std::move(name), access, {"batch", "heads", "keys", "head_dim"}};
}

class AttentionOp final : public FormulaOp<Attention>, public Workloads {
 public:
  explicit AttentionOp(bool backward)
      : FormulaOp(schema_of(backward), {.fast = backward ? 45.0 : 15.0, .precise = kPreciseTermCost}),
        backward_(backward) {}

  double work(const Case& test_case) const override {
    const auto width = static_cast<double>(std::max<Index>(test_case.dim("head_dim"), 1));
    const auto keys = static_cast<double>(std::max<Index>(test_case.dim("keys"), 1));
    const auto queries = static_cast<double>(std::max<Index>(test_case.dim("queries"), 1));
    return FormulaOp::work(test_case) * (1 + 20 / width + 8 / keys + (backward_ ? 4 / queries : 0));
  }

  // Each output element has a number, and in the backward pass a sum too while its head is worked on.
  double reference_bytes(const Case& test_case) const override {
    const auto size = [&](const char* dim) { return static_cast<double>(test_case.dim(dim)); };
    const double heads = size("batch") * size("heads");
    const double per_head = (size("queries") + (backward_ ? 2 * size("keys") : 0)) * size("head_dim");
    const double busy = std::min<double>(backward_ ? heads : heads * size("queries"), core_count());
    const bool wide = test_case.operands.front().dtype == DType::f64;
    const double number = wide ? sizeof(Bounded<long double>) : sizeof(Bounded<double>);
    const double sum = wide ? sizeof(BoundedSum<long double>) : sizeof(BoundedSum<double>);
    return heads * per_head * number + busy * (4 * size("keys") * number + (backward_ ? per_head * sum : 0));
  }

  std::vector<NamedShape> named_shapes() const override {
    const auto shape = [](const char* name, Index batch, Index heads, Index queries, Index keys,
                          Index width) {
      return NamedShape{
          name,
          {{"batch", batch}, {"heads", heads}, {"queries", queries}, {"keys", keys}, {"head_dim", width}}};
    };
    return {shape("small", 1, 2, 32, 32, 32), shape("square", 1, 4, 128, 128, 64),
            shape("transformer", 1, 12, 512, 512, 64), shape("tall", 8, 8, kTallRows / 64, 4, 4)};
  }

  // Two products, or five for the gradients; a causal query sees the keys up to its own position.
  std::optional<double> multiply_adds(const Case& test_case) const override {
    const auto size = [&](const char* dim) { return static_cast<double>(test_case.dim(dim)); };
    const double corner = test_case.attribute("is_causal") != 0 ? std::min(size("queries"), size("keys")) : 0;
    const double pairs = size("queries") * size("keys") - corner * size("keys") + corner * (corner + 1) / 2;
    return (backward_ ? 5 : 2) * size("batch") * size("heads") * pairs * size("head_dim");
  }

 private:
  static OpSchema schema_of(bool backward) {
    const std::string name = "scaled_dot_product_attention";
    OpSchema schema{name,
                    "out = softmax(scale * query @ key' + attn_mask) @ value, for each head",
                    {{"batch", "batch", 1, DimRole::row},
                     {"heads", "head", 2, DimRole::other, 16, {1, 2, 4}},
                     {"queries", "query position", 32},
                     {"keys", "key position", 32, DimRole::reduction},
                     {"head_dim", "feature", 32, DimRole::other, 256, {16, 32, 64, 64, 128}}},
                    {{"is_causal", 0, {1}}, {"scale", 0, {1, 0.125, 0.3}}},
                    {per_query("query", Access::input),
                     per_key("key", Access::input),
                     per_key("value", Access::input),
                     {.name = "attn_mask",
                      .access = Access::input,
                      .axes = {"batch", "heads", "queries", "keys"},
                      .optional = true,
                      .content = Content::mask}}};
    if (!backward) {
      schema.operands.push_back(per_query("out", Access::output));
      return schema;
    }
    schema.name += "_backward";
    schema.summary = "the gradients of " + name;
    schema.operands.insert(schema.operands.begin(), per_query("grad_out", Access::input));
    schema.operands.insert(schema.operands.end(),
                           {per_query("grad_query", Access::output), per_key("grad_key", Access::output),
                            per_key("grad_value", Access::output)});
    return schema;
  }

  double precise_terms(const Case& test_case) const override {
    const double per_query =
        static_cast<double>(test_case.dim("keys")) *
        (3 * static_cast<double>(test_case.dim("head_dim")) + 2 * kPreciseExpCost / kPreciseTermCost);
    return backward_ ? 2 * per_query * static_cast<double>(test_case.dim("queries")) : per_query;
  }

  void validate_rules(const Case& test_case) const override {
    if (test_case.dim("keys") == 0 || test_case.dim("head_dim") == 0)
      throw InputError("keys and head_dim must be at least 1");
    require_whole(test_case, "is_causal", 0, 1);
    require_range(test_case, "scale", 0, 1e6);
  }

  bool backward_;
};

const OpRegistration kAttention(std::make_unique<AttentionOp>(false));
const OpRegistration kAttentionBackward(std::make_unique<AttentionOp>(true));

}  // namespace
}  // namespace ulpfuzz
