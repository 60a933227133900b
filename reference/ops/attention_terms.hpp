// The steps of attention and of its gradients, which the host's reference and the screen put in different
// loops. Fused kernels round the probabilities, and their gradients, to the operands' dtype for their tensor
// cores.
#pragma once

#include "reference/bounds/formula/exponential_row.hpp"
#include "reference/bounds/formula/formula.hpp"

namespace ulpfuzz::ops {

// A head is one of the keys, and its number counts through the whole batch. Its queries are those of all the
// query heads that share it, one such member of the group after the other.
template <class Math>
struct AttentionTerms {
  using Number = typename Math::Number;
  using Size = typename Math::Size;
  using Sum = typename Math::Sum;

  enum Output { kOut = 4, kLogsumexp };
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
        query_offsets(inputs.operand("cu_seqlens_q")),
        key_offsets(inputs.operand("cu_seqlens_k").present() ? inputs.operand("cu_seqlens_k")
                                                             : query_offsets),
        window_left(inputs.dim("window_left")),
        window_right(inputs.attribute("is_causal") != 0 ? 0 : inputs.dim("window_right")),
        bottom_right(inputs.attribute("bottom_right") != 0),
        group(inputs.dim("heads_per_kv")),
        heads_in_sample(inputs.dim("heads") / group),
        heads(inputs.dim("batch") * heads_in_sample),
        member_queries(inputs.dim("queries")),
        queries(group * member_queries),
        keys(inputs.dim("keys")),
        width(inputs.dim("head_dim")),
        value_width(inputs.dim("value_head_dim") > 0 ? inputs.dim("value_head_dim") : width),
        cap(inputs.attribute("soft_cap")),
        scale(inputs.attribute("scale") != 0 ? math.scalar(inputs.attribute("scale"))
                                             : math.inverse_deviation(math.scalar(width), 0)) {}

  ULPFUZZ_PORTABLE Line key_line(const TensorView& tensor, Index head, Index k) const {
    return Line::in_head(tensor, head / heads_in_sample, head % heads_in_sample, k);
  }

  ULPFUZZ_PORTABLE Line query_line(const TensorView& tensor, Index head, Index q) const {
    const Index member = group > 1 ? q / member_queries : 0;
    return Line::in_head(tensor, head / heads_in_sample, head % heads_in_sample * group + member,
                         q - member * member_queries);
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
    for (Index d = 0; d < left.size(); ++d) sum.add_weighted(factor(left[d]), factor(right[d]));
    return sum.total();
  }

  // What the scores and the outputs need to know of one key and its value.
  struct Key {
    Size largest;
    Size largest_value;
    bool has_finite_value;
  };

  ULPFUZZ_PORTABLE Key measure_key(Index head, Index k) const {
    const Line values = key_line(value, head, k);
    return {largest(key_line(key, head, k)), largest(values), is_finite(values)};
  }

  struct Range {
    Index first;
    Index end;
  };

  // What the scores need to know of one query.
  struct Query {
    Size largest;
    Range keys;  // of its sequence and in its window
  };

  ULPFUZZ_PORTABLE Query measure_query(Index head, Index q) const {
    const Index position = q % member_queries;
    Range own{0, member_queries};
    Range seen{0, keys};
    if (query_offsets.present()) {
      const auto range = [](const TensorView& offsets, Index sequence) {
        const Line firsts = Line::vector(offsets);
        return Range{static_cast<Index>(firsts[sequence]), static_cast<Index>(firsts[sequence + 1])};
      };
      Index sequence = 0;
      for (Index last = query_offsets.shape()[0] - 2; sequence < last;) {
        const Index middle = (sequence + last) / 2;
        if (position < range(query_offsets, middle).end) {
          last = middle;
        } else {
          sequence = middle + 1;
        }
      }
      own = range(query_offsets, sequence);
      seen = range(key_offsets, sequence);
    }
    const Index diagonal =
        bottom_right ? seen.end - (own.end - position) : seen.first + (position - own.first);
    if (window_left >= 0) seen.first = greater(seen.first, diagonal - window_left);
    if (window_right >= 0) seen.end = lesser(seen.end, diagonal + window_right + 1);
    return {largest(query_line(query, head, q)), seen};
  }

  // The scale may go to the query or the key first, where it can underflow.
  ULPFUZZ_PORTABLE Number scaled(const Number& product, const Query& of_query, const Key& measured) const {
    return math.in_any_order(
        product * scale, span_of<Size>(width, math.size(scale), cap) * (of_query.largest + measured.largest));
  }

  // tanh(score / cap). The scale over the cap may be one constant. A fast kernel may take 2 sigmoid(2x) - 1,
  // whose roundings are at the size of 1.
  ULPFUZZ_PORTABLE_NOINLINE Number squashed(const Number& score) const {
    const Number ratio = score / math.scalar(cap);
    return math.rounded_at(tanh(math.rounded_at(ratio, 2 * math.size(ratio))),
                           math.contract().approximate ? 8 : 0);
  }

  ULPFUZZ_PORTABLE Number slope_of_cap(const Number& product, const Query& of_query,
                                       const Key& measured) const {
    const Number squash = squashed(scaled(product, of_query, measured));
    return math.exactly(1) - squash * squash;
  }

  // `product` is the `dot` of the query and the key.
  ULPFUZZ_PORTABLE Score score(Index head, Index q, Index k, const Number& product, const Query& of_query,
                               const Key& measured) const {
    const double masked = mask.present() ? query_line(mask, head, q)[k] : 0;
    const bool keeps = mask.dtype == DType::boolean;

    Number score = scaled(product, of_query, measured);
    const unsigned of_product = math.flags(score);
    if (cap > 0) score = math.scalar(cap) * squashed(score);
    if (!keeps) score = score + math.input(masked);
    // A base-2 kernel folds in log2(e), and subtracts the maximum only afterwards.
    score = math.rounded_at(score, 4 * math.size(score));
    if (k < of_query.keys.first || k >= of_query.keys.end || (keeps ? masked == 0 : masked == -HUGE_VAL)) {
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

  // A base-2 kernel adds the two parts first, and multiplies by ln 2 afterwards. The sum may be that of the
  // exponentials as they were rounded to weigh the values, whose relative error is its logarithm's absolute
  // one.
  ULPFUZZ_PORTABLE Number logsumexp(const ExponentialRow<Math>& row, unsigned flags) const {
    const Number total = row.logsumexp();
    // The rounding of a huge score can take the whole sum out of range.
    if (std::isinf(math.rough(total))) return unspecified();
    const Number slip = math.stored(math.exactly(1), query.dtype, static_cast<Size>(keys)) - math.exactly(1);
    return math.with(math.rounded_at(total + slip, 3 * (2 * std::fabs(row.maximum()) + math.size(total))),
                     flags);
  }

  ULPFUZZ_PORTABLE Number probability(const ExponentialRow<Math>& row, const Number& score) const {
    return row.recovered_probability(score, query.dtype, DType::f64);
  }

  // With p the probabilities and the slopes dp = grad_out . value, the scores' gradient is p * (dp - sum(p *
  // dp)). `by_keys` is that sum. Fused kernels get it as grad_out . out, from the stored output.
  ULPFUZZ_PORTABLE Number mean_slope(const Sum& by_keys, const Number* out, const Line& gradient) const {
    Sum from_output = empty_sum();
    for (Index d = 0; d < value_width && !Math::kIsPrecise; ++d)
      from_output.add_weighted(math.stored(out[d], query.dtype), factor(gradient[d]));
    return math.either(by_keys.total(), from_output.total());
  }

  // The scale may be applied before the rounding or after it. With a cap, whose slope is given, the gradient
  // may also be multiplied by the cap and divided by it again, in either order.
  ULPFUZZ_PORTABLE Number grad_score(const Number& probability, const Number& slope, const Number& mean,
                                     const Number* cap_slope) const {
    Number change = probability * math.rounded_at(slope - mean, math.size(slope) + math.size(mean));
    const Size detour = cap_slope != nullptr ? greater<Size>(cap, 1 / cap) : 1;
    if (cap_slope != nullptr) {
      change = math.by_way_of(change, math.size(change) * detour) * *cap_slope;
      change = math.in_any_order(math.rounded_at(change, 3 * math.size(change)), detour);
    }
    const auto narrowed = [&](const Number& x) { return math.factor(math.stored(x, query.dtype, detour)); };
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
    const Line gradient = query_line(grad_out, head, q);
    const Line values = query_line(query, head, q);
    if (!is_finite(gradient) || !is_finite(values)) flags |= kMayBeNonfinite;
    return {.of_queries = largest(gradient) * largest(values),
            .flags = flags | (math.flags(*mean) & ~kUnspecified)};
  }

  // The query's and the key's gradients may be summed first and scaled afterwards.
  ULPFUZZ_PORTABLE Number gradient(int operand, const Sum& sum, const HeadRisks& risks) const {
    const Size span =
        risks.of_queries * span_of<Size>(risks.of_keys, greater(width, value_width), greater(queries, keys),
                                         math.size(scale), 1 / math.rough(scale));
    const Number total =
        math.by_way_of(sum.total(), operand != kGradValue ? sum.reach() / math.rough(scale) : 0);
    return math.with(math.in_any_order(total, span), risks.flags);
  }

  // A key's or a value's gradient may be stored for each member of the group, and those summed afterwards.
  // of_member(number) gives the `gradient` from one member's queries.
  template <class OfMember>
  ULPFUZZ_PORTABLE Number or_by_members(const Number& whole, OfMember of_member) const {
    Sum sum = empty_sum();
    for (Index member = 0; member < group; ++member) sum.add(math.stored(of_member(member), query.dtype));
    return math.either(whole, sum.total());
  }

  const Math& math;
  bool backward;
  const TensorView& grad_out;
  const TensorView& query;
  const TensorView& key;
  const TensorView& value;
  const TensorView& mask;
  const TensorView& query_offsets;
  const TensorView& key_offsets;
  Index window_left;  // -1 for no limit, like the next
  Index window_right;
  bool bottom_right;
  Index group;
  Index heads_in_sample;
  Index heads;
  Index member_queries;
  Index queries;
  Index keys;
  Index width;
  Index value_width;
  double cap;  // 0 for none
  Number scale;
};

// attention_host.hpp has the host's loops, and attention_screen.hpp the screen's.
template <class Math>
class Attention;

}  // namespace ulpfuzz::ops
