// torch.nn.functional.scaled_dot_product_attention without dropout, and its gradients.
#include "core/error.hpp"
#include "reference/bounds/formula/formula_op.hpp"
#include "reference/op/workloads.hpp"
#include "reference/ops/attention_screen.hpp"

namespace ulpfuzz::ops {

// One query at a time, so that memory does not grow with queries times keys.
template <class Math>
class Attention {
 public:
  using Terms = AttentionTerms<Math>;
  using Number = typename Math::Number;
  using Size = typename Math::Size;
  static constexpr bool kErrsAtRandom = true;

  Attention(const Math& math, const PlainCase& inputs, ScreenTables& tables)
      : terms_(math, inputs),
        rows_(
            tables, terms_.backward ? 0 : terms_.heads * terms_.queries, terms_.keys,
            [this](Index row) { return attend(Query(terms_, row / terms_.queries, row % terms_.queries)); }),
        gradients_(tables, terms_.backward ? terms_.heads : 0, terms_.queries * terms_.keys,
                   [this](Index head) { return differentiate(head); }) {}

  Number at(int operand, Index position) const {
    if (!terms_.backward) return rows_[position / terms_.width][position % terms_.width];
    const Index per_head = (operand == Terms::kGradQuery ? terms_.queries : terms_.keys) * terms_.width;
    return gradients_[position / per_head][operand - Terms::kGradQuery][position % per_head];
  }

 private:
  using Sum = typename Math::Sum;
  using Numbers = std::vector<Number>;

  // One query's scores against the keys that it sees.
  struct Query {
    Query(const Terms& terms, Index head_in, Index number) : head(head_in) {
      const Size largest = Terms::largest(terms.line(terms.query, head, number));
      for (Index k = 0; k < terms.keys; ++k) {
        const typename Terms::Key key = terms.measure_key(head, k);
        const Number product =
            terms.dot(terms.line(terms.query, head, number), terms.line(terms.key, head, k));
        const auto score = terms.score(head, number, k, product, largest, key);
        flags |= score.flags;
        if (!score.is_seen) continue;
        seen.push_back(k);
        reach += key.largest_value;
        scores.push_back(score.value);
      }
      exponentials = {terms.math, std::ssize(scores), [&](Index i) { return scores[i]; }};
    }

    Index head;
    std::vector<Index> seen;
    Numbers scores;
    ExponentialRow<Math> exponentials;
    Size reach = 1;
    unsigned flags = 0;
  };

  void add_scaled(const Number& weight, const Line& factors, Sum* sums) const {
    for (Index d = 0; d < terms_.width; ++d) sums[d].add_weighted(weight, terms_.factor(factors[d]));
  }

  std::vector<Sum> empty_sums(Index rows) const {
    return std::vector<Sum>(static_cast<std::size_t>(rows * terms_.width), terms_.empty_sum());
  }

  Numbers attend(const Query& query) const {
    if (query.seen.empty()) return Numbers(static_cast<std::size_t>(terms_.width), terms_.unspecified());
    std::vector<Sum> sums = empty_sums(1);
    for (std::size_t i = 0; i < query.seen.size(); ++i) {
      const Line value = terms_.line(terms_.value, query.head, query.seen[i]);

      add_scaled(terms_.weight(query.exponentials, query.scores[i]), value, sums.data());
    }
    Numbers out;
    for (const Sum& sum : sums)
      out.push_back(terms_.output(sum, query.exponentials, query.reach, query.flags));
    return out;
  }

  std::array<Numbers, 3> differentiate(Index head) const {
    const Index width = terms_.width;
    std::array sums{empty_sums(terms_.queries), empty_sums(terms_.keys), empty_sums(terms_.keys)};
    auto& [grad_query, grad_key, grad_value] = sums;
    typename Terms::HeadRisks risks;
    for (Index number = 0; number < terms_.queries; ++number) {
      const Query query(terms_, head, number);
      if (query.seen.empty()) {
        risks.merge(terms_.risks_of_query(head, number, query.flags, nullptr));
        for (Index d = 0; d < width; ++d) grad_query[number * width + d].add(terms_.unspecified());
        continue;
      }

      const Line grad_out = terms_.line(terms_.grad_out, head, number);
      Numbers probabilities;
      Numbers slopes;
      Sum by_keys = terms_.empty_sum();
      for (std::size_t i = 0; i < query.seen.size(); ++i) {
        probabilities.push_back(terms_.probability(query.exponentials, query.scores[i]));
        slopes.push_back(terms_.dot(grad_out, terms_.line(terms_.value, head, query.seen[i])));
        by_keys.add_weighted(probabilities.back(), slopes.back());
      }
      const Number mean =
          terms_.mean_slope(by_keys, (Math::kIsPrecise ? Numbers() : attend(query)).data(), grad_out);
      for (std::size_t i = 0; i < query.seen.size(); ++i) {
        const Index k = query.seen[i];
        const Number grad_score = terms_.grad_score(probabilities[i], slopes[i], mean);
        add_scaled(grad_score, terms_.line(terms_.key, head, k), &grad_query[number * width]);
        add_scaled(grad_score, terms_.line(terms_.query, head, number), &grad_key[k * width]);
        add_scaled(terms_.math.factor(probabilities[i]), grad_out, &grad_value[k * width]);
      }
      risks.merge(terms_.risks_of_query(head, number, query.flags, &mean));
    }
    for (Index k = 0; k < terms_.keys; ++k)
      risks.merge({.of_keys = Terms::largest(terms_.line(terms_.key, head, k)) *
                              Terms::largest(terms_.line(terms_.value, head, k))});

    std::array<Numbers, 3> gradients;
    for (int i = 0; i < std::ssize(sums); ++i) {
      for (const Sum& sum : sums[i])
        gradients[i].push_back(terms_.gradient(Terms::kGradQuery + i, sum, risks));
    }
    return gradients;
  }

  Terms terms_;
  PerGroup<Math, Numbers> rows_;
  PerGroup<Math, std::array<Numbers, 3>> gradients_;
};

namespace {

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
    const double sum = wide ? sizeof(BoundedMath<long double>::Sum) : sizeof(BoundedMath<double>::Sum);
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
}  // namespace ulpfuzz::ops
