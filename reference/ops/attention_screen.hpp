// Attention for the screen, with a thread for each pair of a query and a key.
#pragma once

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
    const Index pairs = queries * terms_.keys;
    const Index width = terms_.width;
    keys_ = tables.add(terms_.heads * terms_.keys, width,
                       [&](Index key) { return measure_key(Cell(key, terms_.keys)); });
    largest_queries_ =
        tables.add(queries, width, [&](Index query) { return Terms::largest(line_of(terms_.query, query)); });
    scores_ = tables.add(pairs, width, [&](Index pair) { return score(Cell(pair, terms_.keys)); });
    queries_ = tables.add(queries, 3 * terms_.keys, [&](Index query) { return summarise(query); });
    weights_ = tables.add(pairs, 1, [&](Index pair) {
      return terms_.weight(queries_[pair / terms_.keys].exponentials, scores_[pair].value);
    });
    tables.note_terms(greater(terms_.keys, terms_.backward ? terms_.queries : 0));
    if (!terms_.backward) return;

    outputs_ = tables.add(queries * width, terms_.keys,
                          [&](Index position) { return attend(Cell(position, width)); });
    slopes_ = tables.add(pairs, width, [&](Index pair) { return slope(Cell(pair, terms_.keys)); });
    means_ = tables.add(queries, terms_.keys + width, [&](Index query) { return mean_slope(query); });
    grad_scores_ = tables.add(pairs, 1, [&](Index pair) {
      return terms_.grad_score(slopes_[pair].probability, slopes_[pair].slope,
                               means_[pair / terms_.keys].slope);
    });
    heads_ =
        tables.add(terms_.heads, terms_.queries + terms_.keys, [&](Index head) { return risks_of(head); });
  }

  ULPFUZZ_PORTABLE Number at(int operand, Index position) const {
    const Cell cell(position, terms_.width);
    if (!terms_.backward) return attend(cell);
    // The query's gradient sums over the keys, and the other two over the queries.
    const bool of_query = operand == Terms::kGradQuery;
    const Cell own(cell.row, of_query ? terms_.queries : terms_.keys);
    const Index first_pair =
        of_query ? cell.row * terms_.keys : own.row * terms_.queries * terms_.keys + own.column;
    const TensorView& others =
        of_query ? terms_.key : (operand == Terms::kGradKey ? terms_.query : terms_.grad_out);
    const Line factors = column_of(others, own.row, cell.column);
    Terms::Sum sum = terms_.empty_sum();
    if (of_query && queries_[cell.row].seen == 0) sum.add(terms_.unspecified());
    for (Index i = 0; i < factors.size(); ++i) {
      const Index pair = first_pair + i * (of_query ? 1 : terms_.keys);
      if (!scores_[pair].is_seen) continue;
      sum.add_weighted(
          operand == Terms::kGradValue ? terms_.math.factor(slopes_[pair].probability) : grad_scores_[pair],
          terms_.factor(factors[i]));
    }
    return terms_.gradient(operand, sum, heads_[own.row]);
  }

 private:
  struct Key {
    double largest;
    double largest_value;
  };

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

  ULPFUZZ_PORTABLE Line column_of(const TensorView& tensor, Index head, Index feature) const {
    return Line::down_head(tensor, head / terms_.heads_in_sample, head % terms_.heads_in_sample, feature);
  }

  ULPFUZZ_PORTABLE Key measure_key(Cell key) const {
    return {Terms::largest(terms_.line(terms_.key, key.row, key.column)),
            Terms::largest(terms_.line(terms_.value, key.row, key.column))};
  }

  ULPFUZZ_PORTABLE Terms::Score score(Cell pair) const {
    const Cell query(pair.row, terms_.queries);
    return terms_.score(query.row, query.column, pair.column,
                        largest_queries_[pair.row] + keys_[query.row * terms_.keys + pair.column].largest);
  }

  ULPFUZZ_PORTABLE Query summarise(Index number) const {
    const Terms::Score* scores = scores_ + number * terms_.keys;
    const Key* keys = keys_ + number / terms_.queries * terms_.keys;
    Query query;
    for (Index k = 0; k < terms_.keys; ++k) {
      query.flags |= scores[k].flags;
      if (!scores[k].is_seen) continue;
      ++query.seen;
      query.reach += keys[k].largest_value;
    }
    Index next = 0;  // the row asks for its logits in order
    query.exponentials = {terms_.math, query.seen, [&](Index i) {
                            if (i == 0) next = 0;
                            while (!scores[next].is_seen) ++next;
                            return scores[next++].value;
                          }};
    return query;
  }

  ULPFUZZ_PORTABLE Number attend(Cell element) const {
    const Query& query = queries_[element.row];
    if (query.seen == 0) return terms_.unspecified();
    const Line values = column_of(terms_.value, element.row / terms_.queries, element.column);
    const Index first = element.row * terms_.keys;
    Terms::Sum sum = terms_.empty_sum();
    for (Index k = 0; k < terms_.keys; ++k) {
      if (query.seen == terms_.keys || scores_[first + k].is_seen)
        sum.add_weighted(weights_[first + k], terms_.factor(values[k]));
    }
    return terms_.output(sum, query.exponentials, query.reach, query.flags);
  }

  ULPFUZZ_PORTABLE Slope slope(Cell pair) const {
    return {terms_.probability(queries_[pair.row].exponentials,
                               scores_[pair.row * terms_.keys + pair.column].value),
            terms_.dot(line_of(terms_.grad_out, pair.row),
                       terms_.line(terms_.value, pair.row / terms_.queries, pair.column))};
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
  const Key* keys_ = nullptr;
  const double* largest_queries_ = nullptr;
  const Terms::Score* scores_ = nullptr;
  const Query* queries_ = nullptr;
  const Number* weights_ = nullptr;
  const Number* outputs_ = nullptr;
  const Slope* slopes_ = nullptr;
  const Mean* means_ = nullptr;
  const Number* grad_scores_ = nullptr;
  const Terms::HeadRisks* heads_ = nullptr;
};

}  // namespace ulpfuzz::ops
