// The steps of attention and of its gradients, which the host's reference and the screen put in different
// loops. Fused kernels round the probabilities, and their gradients, to the operands' dtype for their tensor
// cores.
#pragma once

#include "reference/bounds/formula/exponential_row.hpp"
#include "reference/bounds/formula/formula.hpp"

namespace ulpfuzz::ops {

// A head's number counts through the whole batch.
template <class Math>
struct AttentionTerms {
  using Number = typename Math::Number;
  using Size = typename Math::Size;
  using Sum = typename Math::Sum;

  enum Gradient { kGradQuery = 5, kGradKey, kGradValue };

  struct Score {
    Number value;
    unsigned flags;  // for all that the query gives
    bool is_seen;
  };

  ULPFUZZ_PORTABLE AttentionTerms(const Math& arithmetic, const PlainCase& inputs)
      : math(arithmetic),
        backward(inputs.is_gradient()),
        grad_out(inputs[0]),
        query(inputs.operand("query")),
        key(inputs.operand("key")),
        value(inputs.operand("value")),
        mask(inputs.operand("attn_mask")),
        causal(inputs.attribute("is_causal") != 0),
        heads_in_sample(inputs.dim("heads")),
        heads(inputs.dim("batch") * heads_in_sample),
        queries(inputs.dim("queries")),
        keys(inputs.dim("keys")),
        width(inputs.dim("head_dim")),
        scale(inputs.attribute("scale") != 0 ? math.scalar(inputs.attribute("scale"))
                                             : math.inverse_deviation(math.scalar(width), 0)) {}

  ULPFUZZ_PORTABLE Line line(const TensorView& tensor, Index head, Index row) const {
    return Line::in_head(tensor, head / heads_in_sample, head % heads_in_sample, row);
  }

  ULPFUZZ_PORTABLE static bool is_finite(const Line& values) {
    for (Index i = 0; i < values.size(); ++i) {
      if (!std::isfinite(values[i])) return false;
    }
    return true;
  }

  ULPFUZZ_PORTABLE static Size largest(const Line& values) {
    Size size = 1;
    for (Index i = 0; i < values.size(); ++i) size = greater<Size>(size, std::fabs(values[i]));
    return size;
  }

  ULPFUZZ_PORTABLE Sum empty_sum() const { return math.sum(Honest::any_order); }
  ULPFUZZ_PORTABLE Number factor(double input) const { return math.factor(math.input(input)); }
  ULPFUZZ_PORTABLE Number unspecified() const { return math.with(math.exactly(0), kUnspecified); }

  ULPFUZZ_PORTABLE Number dot(const Line& left, const Line& right) const {
    Sum sum = empty_sum();
    for (Index d = 0; d < width; ++d) sum.add_weighted(factor(left[d]), factor(right[d]));
    return sum.total();
  }

  // What the scores and the outputs need to know of one key and its value.
  struct Key {
    Size largest;
    Size largest_value;
    bool has_finite_value;
  };

  ULPFUZZ_PORTABLE Key measure_key(Index head, Index k) const {
    return {largest(line(key, head, k)), largest(line(value, head, k)), is_finite(line(value, head, k))};
  }

  // `product` is the `dot` of the query and the key.
  ULPFUZZ_PORTABLE Score score(Index head, Index q, Index k, const Number& product, Size largest_of_query,
                               const Key& measured) const {
    const double masked = mask.present() ? line(mask, head, q)[k] : 0;
    const bool keeps = mask.dtype == DType::boolean;

    // The scale may go to the query or the key first, where it can underflow. A base-2 kernel also folds
    // in log2(e), and subtracts the maximum only afterwards.
    Number score = math.in_any_order(
        product * scale, span_of<Size>(width, math.size(scale)) * (largest_of_query + measured.largest));
    const unsigned of_product = math.flags(score);
    if (!keeps) score = score + math.input(masked);
    score = math.rounded_at(score, 4 * math.size(score));
    if ((causal && k > q) || (keeps ? masked == 0 : masked == -HUGE_VAL)) {
      // A kernel may skip a hidden key, or may multiply what it brings by zero.
      const bool harmless = std::fabs(math.rough(product * scale)) + math.size(product) <
                                max_finite(math.contract().compute) / 4 &&
                            masked < HUGE_VAL && measured.has_finite_value;
      return {score, math.flags(product) | (harmless ? 0U : kMayBeNonfinite), false};
    }
    // An infinite score's sign, and so whether its key counts, depends on the order of evaluation.
    const unsigned of_infinity = std::isinf(math.rough(score)) ? kUnspecified : 0U;
    return {score, of_infinity | after_absorbing(of_product, std::isnan(math.rough(score))), true};
  }

  // Of a value, before the division. The exponentials are rounded before that, or the probabilities after it.
  ULPFUZZ_PORTABLE Number weight(const ExponentialRow<Math>& row, const Number& score) const {
    return math.factor(
        math.stored(math.rescaled(row.exponential(score), keys), query.dtype, math.size(row.total())));
  }

  // `reach` is 1 plus `largest` of each seen value: an online softmax may weigh them all by 1 before it meets
  // the maximum.
  ULPFUZZ_PORTABLE Number output(const Sum& weighted, const ExponentialRow<Math>& row, Size reach,
                                 unsigned flags) const {
    return math.with(math.in_any_order(weighted.total() / row.total(), reach), flags);
  }

  ULPFUZZ_PORTABLE Number probability(const ExponentialRow<Math>& row, const Number& score) const {
    return row.recovered_probability(score, query.dtype, DType::f64);
  }

  // With p the probabilities and the slopes dp = grad_out . value, the scores' gradient is p * (dp - sum(p *
  // dp)). `by_keys` is that sum. Fused kernels get it as grad_out . out, from the stored output.
  ULPFUZZ_PORTABLE Number mean_slope(const Sum& by_keys, const Number* out, const Line& gradient) const {
    Sum from_output = empty_sum();
    for (Index d = 0; d < width && !Math::kIsPrecise; ++d)
      from_output.add_weighted(math.stored(out[d], query.dtype), factor(gradient[d]));
    return math.either(by_keys.total(), from_output.total());
  }

  // The scale may be applied before the rounding or after it.
  ULPFUZZ_PORTABLE Number grad_score(const Number& probability, const Number& slope,
                                     const Number& mean) const {
    const Number change = probability * math.rounded_at(slope - mean, math.size(slope) + math.size(mean));
    const auto narrowed = [&](const Number& x) { return math.factor(math.stored(x, query.dtype)); };
    return math.either(narrowed(change) * scale, narrowed(change * scale));
  }

  // A NaN or an overflow anywhere in a head can reach all its gradients through a product with zero.
  struct HeadRisks {
    Size of_queries = 1;
    Size of_keys = 1;
    unsigned flags = 0;

    ULPFUZZ_PORTABLE void merge(const HeadRisks& other) {
      *this = {greater(of_queries, other.of_queries), greater(of_keys, other.of_keys), flags | other.flags};
    }
  };

  // A query that sees no key has no mean slope. It may get any gradient, and may add 0 or NaN to the others.
  ULPFUZZ_PORTABLE HeadRisks risks_of_query(Index head, Index q, unsigned flags, const Number* mean) const {
    if (mean == nullptr) return {.flags = flags | kMayBeNonfinite};
    const Line gradient = line(grad_out, head, q);
    const Line values = line(query, head, q);
    if (!is_finite(gradient) || !is_finite(values)) flags |= kMayBeNonfinite;
    return {.of_queries = largest(gradient) * largest(values),
            .flags = flags | (math.flags(*mean) & ~kUnspecified)};
  }

  // The query's and the key's gradients may be summed first and scaled afterwards.
  ULPFUZZ_PORTABLE Number gradient(int operand, const Sum& sum, const HeadRisks& risks) const {
    const Size span = risks.of_queries * span_of<Size>(risks.of_keys, width, greater(queries, keys),
                                                       math.size(scale), 1 / math.rough(scale));
    const Number total =
        math.by_way_of(sum.total(), operand != kGradValue ? sum.reach() / math.rough(scale) : 0);
    return math.with(math.in_any_order(total, span), risks.flags);
  }

  const Math& math;
  bool backward;
  const TensorView& grad_out;
  const TensorView& query;
  const TensorView& key;
  const TensorView& value;
  const TensorView& mask;
  bool causal;
  Index heads_in_sample;
  Index heads;
  Index queries;
  Index keys;
  Index width;
  Number scale;
};

// attention.cpp has the host's loops, and attention_screen.hpp the screen's.
template <class Math>
class Attention;

}  // namespace ulpfuzz::ops
