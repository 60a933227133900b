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
    measured_queries_ = tables.add(queries, terms_.width, [&](Index query) {
      return terms_.measure_query(query / terms_.queries, query % terms_.queries);
    });
    scores_ =
        add_dots(tables, terms_.query, terms_.key, [&](Index head, Index q, Index k, const Number& dot) {
          return terms_.score(head, q, k, dot, measured_queries_[head * terms_.queries + q],
                              keys_[head * terms_.keys + k]);
        });
    queries_ = tables.add(queries, 3 * terms_.keys, [&](Index query) { return summarise(query); });
    const Weights weights = add_weights(tables, [&](Index query, Index pair) {
      return terms_.weight(queries_[query].exponentials, scores_[pair].value);
    });
    outputs_ =
        add_sums(tables, weights, terms_.value, Rows::keys, [&](Index head, Index q, const Terms::Sum& sum) {
          const Query& query = queries_[head * terms_.queries + q];
          return query.seen == 0 ? terms_.unspecified()
                                 : terms_.output(sum, query.exponentials, query.reach, query.flags);
        });
    if (terms_.backward) add_gradients(tables);
  }

  ULPFUZZ_PORTABLE Number at(int operand, Index position) const {
    if (operand == Terms::kOut) return outputs_[position];
    if (!terms_.backward) {
      const Query& query = queries_[position];
      return query.seen == 0 ? terms_.unspecified() : terms_.logsumexp(query.exponentials, query.flags);
    }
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

  // What the rows of one matrix in a product are: a head's keys, its queries, or the queries of one member.
  enum class Rows { keys, queries, member };

  ULPFUZZ_PORTABLE Line line_of(const TensorView& tensor, Rows rows, Index matrix, Index row) const {
    if (rows == Rows::keys) return terms_.key_line(tensor, matrix, row);
    if (rows == Rows::queries) return terms_.query_line(tensor, matrix, row);
    return terms_.query_line(tensor, matrix / terms_.group,
                             matrix % terms_.group * terms_.member_queries + row);
  }

  // finish(head, q, k, dot) for each row of `of_queries` and each of `of_keys`.
  template <class Finish>
  ULPFUZZ_PORTABLE auto add_dots(ScreenTables& tables, const TensorView& of_queries,
                                 const TensorView& of_keys, Finish finish) const -> const
      decltype(finish(0, 0, 0, Number()))* {
    const Index width = of_keys.shape()[3];
    const auto lefts =
        add_matrices(tables, terms_.heads, terms_.queries, width, [&](Index head, Index q, Index d) {
          return terms_.factor(terms_.query_line(of_queries, head, q)[d]);
        });
    const auto rights =
        add_matrices(tables, terms_.heads, width, terms_.keys, [&](Index head, Index d, Index k) {
          return as_plain(terms_.factor(terms_.key_line(of_keys, head, k)[d]));
        });
    const auto of_terms = [&](Index head, Index q, Index k, const WeightedTerms& all) {
      Terms::Sum sum = terms_.empty_sum();
      return finish(head, q, k,
                    sum.take(all) ? sum.total()
                                  : terms_.dot(terms_.query_line(of_queries, head, q),
                                               terms_.key_line(of_keys, head, k)));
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

  // finish(matrix, row, sum) for each element of the product of `weights` and `tensor`.
  template <class Finish>
  ULPFUZZ_PORTABLE const Number* add_sums(ScreenTables& tables, const Weights& weights,
                                          const TensorView& tensor, Rows rows, Finish finish) const {
    const auto factor = [&](Index matrix, Index row, Index d) {
      return terms_.factor(line_of(tensor, rows, matrix, row)[d]);
    };
    const auto factors =
        add_matrices(tables, weights.batches, weights.columns, tensor.shape()[3],
                     [&](Index matrix, Index row, Index d) { return as_plain(factor(matrix, row, d)); });
    const auto of_terms = [&](Index matrix, Index row, Index d, const WeightedTerms& all) {
      Terms::Sum sum = terms_.empty_sum();
      if (sum.take(all)) return finish(matrix, row, sum);
      for (Index term = 0; term < weights.columns; ++term) {
        const Number& weight = *weights.at(matrix, row, term);
        if (weight.precision != nullptr) sum.add_weighted(weight, factor(matrix, term, d));
      }
      return finish(matrix, row, sum);
    };
    return add_weighted_products(tables, weights, factors, of_terms).entries;
  }

  // The gradient of the keys or of the values, which sums over a head's queries.
  ULPFUZZ_PORTABLE const Number* add_key_sums(ScreenTables& tables, int operand, const Weights& weights,
                                              const TensorView& tensor, const Terms::HeadRisks* risks) const {
    const auto add_gradient = [&](Rows rows, Index matrices_per_head) {
      const Weights parts(weights.entries, terms_.heads * matrices_per_head,
                          terms_.queries / matrices_per_head, terms_.keys);
      return add_sums(tables, parts.transposed(), tensor, rows,
                      [&](Index matrix, Index /*k*/, const Terms::Sum& sum) {
                        return terms_.gradient(operand, sum, risks[matrix / matrices_per_head]);
                      });
    };
    const Number* whole = add_gradient(Rows::queries, 1);
    if (terms_.group == 1) return whole;
    const Number* members = add_gradient(Rows::member, terms_.group);
    const Index per_head = terms_.keys * tensor.shape()[3];
    return tables.add(terms_.heads * per_head, terms_.group, [&](Index position) {
      const Cell place(position, per_head);
      return terms_.or_by_members(whole[position], [&](Index member) {
        return members[(place.row * terms_.group + member) * per_head + place.column];
      });
    });
  }

  ULPFUZZ_PORTABLE void add_gradients(ScreenTables& tables) {
    slopes_ =
        add_dots(tables, terms_.grad_out, terms_.value, [&](Index head, Index q, Index k, const Number& dot) {
          const Index query = head * terms_.queries + q;
          return Slope{
              terms_.probability(queries_[query].exponentials, scores_[query * terms_.keys + k].value), dot};
        });
    means_ = tables.add(terms_.heads * terms_.queries, terms_.keys + terms_.value_width,
                        [&](Index query) { return mean_slope(query); });
    const Terms::HeadRisks* risks =
        tables.add(terms_.heads, terms_.queries + terms_.keys, [&](Index head) { return risks_of(head); });
    const Number* cap_slopes = nullptr;
    if (terms_.cap > 0) {
      cap_slopes =
          add_dots(tables, terms_.query, terms_.key, [&](Index head, Index q, Index k, const Number& dot) {
            return terms_.slope_of_cap(dot, measured_queries_[head * terms_.queries + q],
                                       keys_[head * terms_.keys + k]);
          });
    }
    const Weights grad_scores = add_weights(tables, [&](Index query, Index pair) {
      return terms_.grad_score(slopes_[pair].probability, slopes_[pair].slope, means_[query].slope,
                               terms_.cap > 0 ? cap_slopes + pair : nullptr);
    });
    const Weights probabilities = add_weights(
        tables, [&](Index /*query*/, Index pair) { return terms_.math.factor(slopes_[pair].probability); });
    grad_query_ =
        add_sums(tables, grad_scores, terms_.key, Rows::keys, [&](Index head, Index q, Terms::Sum sum) {
          if (queries_[head * terms_.queries + q].seen == 0) sum.add(terms_.unspecified());
          return terms_.gradient(Terms::kGradQuery, sum, risks[head]);
        });
    grad_key_ = add_key_sums(tables, Terms::kGradKey, grad_scores, terms_.query, risks);
    grad_value_ = add_key_sums(tables, Terms::kGradValue, probabilities, terms_.grad_out, risks);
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
    const Cell place(number, terms_.queries);
    const Number mean = terms_.mean_slope(by_keys, outputs_ + number * terms_.value_width,
                                          terms_.query_line(terms_.grad_out, place.row, place.column));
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
  const Terms::Query* measured_queries_ = nullptr;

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
