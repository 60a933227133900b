// Attention for the screen, as matrix products with tables of every pair of a query and a key between them.
#pragma once

#include "reference/bounds/formula/weighted_products.hpp"
#include "reference/ops/attention_terms.hpp"

namespace ulpfuzz::ops {

// Queries and keys are numbered through all heads. A pair's number is query * keys + key.
template <>
class Attention<ScreenMath> {
 public:
  using Terms = AttentionTerms<ScreenMath>;
  using Number = Terms::Number;
  static constexpr bool kErrsAtRandom = true;

  ULPFUZZ_PORTABLE Attention(const ScreenMath& math, const PlainCase& inputs, ScreenTables& tables)
      : terms_(math, inputs) {
    const Index queries = terms_.heads * terms_.queries;
    keys_ = tables.add(terms_.heads * terms_.keys, terms_.width,
                       [&](Index key) { return terms_.measure_key(key / terms_.keys, key % terms_.keys); });
    const double* largest = tables.add(
        queries, terms_.width, [&](Index query) { return Terms::largest(line_of(terms_.query, query)); });
    scores_ =
        add_dots(tables, terms_.query, terms_.key, [&](Index head, Index q, Index k, const Number& dot) {
          return terms_.score(head, q, k, dot, largest[head * terms_.queries + q],
                              keys_[head * terms_.keys + k]);
        });
    queries_ = tables.add(queries, 3 * terms_.keys, [&](Index query) { return summarise(query); });
    const Weights weights = add_weights(tables, [&](Index query, Index pair) {
      return terms_.weight(queries_[query].exponentials, scores_[pair].value);
    });
    outputs_ = add_sums(tables, weights, terms_.value, [&](Index head, Index q, const Terms::Sum& sum) {
      const Query& query = queries_[head * terms_.queries + q];
      return query.seen == 0 ? terms_.unspecified()
                             : terms_.output(sum, query.exponentials, query.reach, query.flags);
    });
    if (terms_.backward) add_gradients(tables);
  }

  ULPFUZZ_PORTABLE Number at(int operand, Index position) const {
    if (!terms_.backward) return outputs_[position];
    return (operand == Terms::kGradQuery ? grad_query_
            : operand == Terms::kGradKey ? grad_key_
                                         : grad_value_)[position];
  }

 private:
  using Weights = TableMatrices<Number>;

  struct Query {
    ExponentialRow<ScreenMath> exponentials;
    Index seen = 0;
    double reach = 1;
    unsigned flags = 0;
  };

  struct Slope {
    Number probability;
    Number slope;
  };

  struct Mean {
    Number slope;
    Terms::HeadRisks risks;
  };

  ULPFUZZ_PORTABLE Line line_of(const TensorView& tensor, Index query) const {
    return terms_.line(tensor, query / terms_.queries, query % terms_.queries);
  }

  // finish(head, q, k, dot) for each row of `of_queries` and each of `of_keys`.
  template <class Finish>
  ULPFUZZ_PORTABLE auto add_dots(ScreenTables& tables, const TensorView& of_queries,
                                 const TensorView& of_keys, Finish finish) const -> const
      decltype(finish(0, 0, 0, Number()))* {
    const auto lefts = add_matrices(
        tables, terms_.heads, terms_.queries, terms_.width,
        [&](Index head, Index q, Index d) { return terms_.factor(terms_.line(of_queries, head, q)[d]); });
    const auto rights =
        add_matrices(tables, terms_.heads, terms_.width, terms_.keys, [&](Index head, Index d, Index k) {
          return as_plain(terms_.factor(terms_.line(of_keys, head, k)[d]));
        });
    const auto of_terms = [&](Index head, Index q, Index k, const WeightedTerms& all) {
      Terms::Sum sum = terms_.empty_sum();
      return finish(head, q, k,
                    sum.take(all)
                        ? sum.total()
                        : terms_.dot(terms_.line(of_queries, head, q), terms_.line(of_keys, head, k)));
    };
    return add_weighted_products(tables, lefts, rights, of_terms).entries;
  }

  // weight(query, pair) for each pair that is seen.
  template <class Weight>
  ULPFUZZ_PORTABLE Weights add_weights(ScreenTables& tables, Weight weight) const {
    const Number* entries = tables.add(terms_.heads * terms_.queries * terms_.keys, 1, [&](Index pair) {
      return scores_[pair].is_seen ? weight(pair / terms_.keys, pair) : Number();
    });
    return {entries, terms_.heads, terms_.queries, terms_.keys};
  }

  // finish(head, row, sum) for each element of the product of `weights` and `tensor`.
  template <class Finish>
  ULPFUZZ_PORTABLE const Number* add_sums(ScreenTables& tables, const Weights& weights,
                                          const TensorView& tensor, Finish finish) const {
    const auto factors = add_matrices(tables, terms_.heads, weights.columns, terms_.width,
                                      [&](Index head, Index row, Index d) {
                                        return as_plain(terms_.factor(terms_.line(tensor, head, row)[d]));
                                      });
    const auto of_terms = [&](Index head, Index row, Index d, const WeightedTerms& all) {
      Terms::Sum sum = terms_.empty_sum();
      if (sum.take(all)) return finish(head, row, sum);
      const Line column =
          Line::down_head(tensor, head / terms_.heads_in_sample, head % terms_.heads_in_sample, d);
      for (Index term = 0; term < weights.columns; ++term) {
        const Number& weight = *weights.at(head, row, term);
        if (weight.precision != nullptr) sum.add_weighted(weight, terms_.factor(column[term]));
      }
      return finish(head, row, sum);
    };
    return add_weighted_products(tables, weights, factors, of_terms).entries;
  }

  ULPFUZZ_PORTABLE void add_gradients(ScreenTables& tables) {
    slopes_ =
        add_dots(tables, terms_.grad_out, terms_.value, [&](Index head, Index q, Index k, const Number& dot) {
          const Index query = head * terms_.queries + q;
          return Slope{
              terms_.probability(queries_[query].exponentials, scores_[query * terms_.keys + k].value), dot};
        });
    means_ = tables.add(terms_.heads * terms_.queries, terms_.keys + terms_.width,
                        [&](Index query) { return mean_slope(query); });
    const Terms::HeadRisks* risks =
        tables.add(terms_.heads, terms_.queries + terms_.keys, [&](Index head) { return risks_of(head); });
    const Weights grad_scores = add_weights(tables, [&](Index query, Index pair) {
      return terms_.grad_score(slopes_[pair].probability, slopes_[pair].slope, means_[query].slope);
    });
    const Weights probabilities = add_weights(
        tables, [&](Index /*query*/, Index pair) { return terms_.math.factor(slopes_[pair].probability); });
    grad_query_ = add_sums(tables, grad_scores, terms_.key, [&](Index head, Index q, Terms::Sum sum) {
      if (queries_[head * terms_.queries + q].seen == 0) sum.add(terms_.unspecified());
      return terms_.gradient(Terms::kGradQuery, sum, risks[head]);
    });
    grad_key_ = add_sums(tables, grad_scores.transposed(), terms_.query,
                         [&](Index head, Index /*k*/, const Terms::Sum& sum) {
                           return terms_.gradient(Terms::kGradKey, sum, risks[head]);
                         });
    grad_value_ = add_sums(tables, probabilities.transposed(), terms_.grad_out,
                           [&](Index head, Index /*k*/, const Terms::Sum& sum) {
                             return terms_.gradient(Terms::kGradValue, sum, risks[head]);
                           });
  }

  ULPFUZZ_PORTABLE Query summarise(Index number) const {
    const Terms::Score* scores = scores_ + number * terms_.keys;
    const Terms::Key* keys = keys_ + number / terms_.queries * terms_.keys;
    Query query;
    for (Index k = 0; k < terms_.keys; ++k) {
      prefetch(scores, k + kPrefetchDistance);
      query.flags |= scores[k].flags;
      if (!scores[k].is_seen) continue;
      ++query.seen;
      query.reach += keys[k].largest_value;
    }
    Index next = 0;  // the row asks for its logits in order
    query.exponentials = {terms_.math, query.seen, [&](Index i) {
                            if (i == 0) next = 0;
                            while (!scores[next].is_seen) ++next;
                            prefetch(scores, next + kPrefetchDistance);
                            return scores[next++].value;
                          }};
    return query;
  }

  ULPFUZZ_PORTABLE Mean mean_slope(Index number) const {
    Terms::Sum by_keys = terms_.empty_sum();
    for (Index pair = number * terms_.keys; pair < (number + 1) * terms_.keys; ++pair) {
      if (scores_[pair].is_seen) by_keys.add_weighted(slopes_[pair].probability, slopes_[pair].slope);
    }
    const Number mean =
        terms_.mean_slope(by_keys, outputs_ + number * terms_.width, line_of(terms_.grad_out, number));
    const Cell place(number, terms_.queries);
    const Query& query = queries_[number];
    return {mean,
            terms_.risks_of_query(place.row, place.column, query.flags, query.seen > 0 ? &mean : nullptr)};
  }

  ULPFUZZ_PORTABLE Terms::HeadRisks risks_of(Index head) const {
    Terms::HeadRisks risks;
    for (Index q = 0; q < terms_.queries; ++q) risks.merge(means_[head * terms_.queries + q].risks);
    for (Index k = head * terms_.keys; k < (head + 1) * terms_.keys; ++k)
      risks.merge({.of_keys = keys_[k].largest * keys_[k].largest_value});
    return risks;
  }

  Terms terms_;
  const Terms::Key* keys_ = nullptr;

  const Terms::Score* scores_ = nullptr;
  const Query* queries_ = nullptr;

  const Number* outputs_ = nullptr;
  const Slope* slopes_ = nullptr;
  const Mean* means_ = nullptr;
  const Number* grad_query_ = nullptr;
  const Number* grad_key_ = nullptr;
  const Number* grad_value_ = nullptr;
};

}  // namespace ulpfuzz::ops
