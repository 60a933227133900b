// Attention for the host's fast and multiprecision references.
#pragma once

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
    const Index width = terms_.value_width;
    if (operand == Terms::kOut) return rows_[position / width][position % width];
    if (!terms_.backward) return rows_[position].back();
    const Index per_head = (operand == Terms::kGradQuery ? terms_.queries : terms_.keys) *
                           (operand == Terms::kGradValue ? width : terms_.width);
    return gradients_[position / per_head][operand - Terms::kGradQuery][position % per_head];
  }

 private:
  using Sum = typename Math::Sum;
  using Numbers = std::vector<Number>;

  // One query's scores against the keys that it sees.
  struct Query {
    Query(const Terms& terms, Index head_in, Index number) : head(head_in) {
      const typename Terms::Query measured = terms.measure_query(head, number);
      for (Index k = 0; k < terms.keys; ++k) {
        const typename Terms::Key key = terms.measure_key(head, k);
        const Number product =
            terms.dot(terms.query_line(terms.query, head, number), terms.key_line(terms.key, head, k));
        const auto score = terms.score(head, number, k, product, measured, key);
        flags |= score.flags;
        if (!score.is_seen) continue;
        seen.push_back(k);
        reach += key.largest_value;
        scores.push_back(score.value);
        if (terms.backward && terms.cap > 0) cap_slopes.push_back(terms.slope_of_cap(product, measured, key));
      }
      exponentials = {terms.math, std::ssize(scores), [&](Index i) { return scores[i]; }};
    }

    Index head;
    std::vector<Index> seen;
    Numbers scores;
    Numbers cap_slopes;
    ExponentialRow<Math> exponentials;
    Size reach = 1;
    unsigned flags = 0;
  };

  void add_scaled(const Number& weight, const Line& factors, Sum* sums) const {
    for (Index d = 0; d < factors.size(); ++d) sums[d].add_weighted(weight, terms_.factor(factors[d]));
  }

  std::vector<Sum> empty_sums(Index count) const {
    return std::vector<Sum>(static_cast<std::size_t>(count), terms_.empty_sum());
  }

  // The query's output, and last its logsumexp.
  Numbers attend(const Query& query) const {
    if (query.seen.empty())
      return Numbers(static_cast<std::size_t>(terms_.value_width + 1), terms_.unspecified());
    std::vector<Sum> sums = empty_sums(terms_.value_width);
    for (std::size_t i = 0; i < query.seen.size(); ++i) {
      const Line value = terms_.key_line(terms_.value, query.head, query.seen[i]);
      add_scaled(terms_.weight(query.exponentials, query.scores[i]), value, sums.data());
    }
    Numbers out;
    for (const Sum& sum : sums)
      out.push_back(terms_.output(sum, query.exponentials, query.reach, query.flags));
    out.push_back(terms_.logsumexp(query.exponentials, query.flags));
    return out;
  }

  std::array<Numbers, 3> differentiate(Index head) const {
    const Index width = terms_.width;
    const Index value_width = terms_.value_width;
    // The keys and the values have their sums over the whole group, and then those over each member.
    const Index members = terms_.group > 1 && !Math::kIsPrecise ? terms_.group : 0;
    const Index key_rows = terms_.keys * (1 + members);
    std::array sums{empty_sums(terms_.queries * width), empty_sums(key_rows * width),
                    empty_sums(key_rows * value_width)};
    std::vector<Sum>& grad_query = sums[0];
    typename Terms::HeadRisks risks;
    for (Index number = 0; number < terms_.queries; ++number) {
      const Query query(terms_, head, number);
      if (query.seen.empty()) {
        risks.merge(terms_.risks_of_query(head, number, query.flags, nullptr));
        for (Index d = 0; d < width; ++d) grad_query[number * width + d].add(terms_.unspecified());
        continue;
      }

      const Line grad_out = terms_.query_line(terms_.grad_out, head, number);
      const Line own = terms_.query_line(terms_.query, head, number);
      Numbers probabilities;
      Numbers slopes;
      Sum by_keys = terms_.empty_sum();
      for (std::size_t i = 0; i < query.seen.size(); ++i) {
        probabilities.push_back(terms_.probability(query.exponentials, query.scores[i]));
        slopes.push_back(terms_.dot(grad_out, terms_.key_line(terms_.value, head, query.seen[i])));
        by_keys.add_weighted(probabilities.back(), slopes.back());
      }
      const Number mean =
          terms_.mean_slope(by_keys, (Math::kIsPrecise ? Numbers() : attend(query)).data(), grad_out);
      for (std::size_t i = 0; i < query.seen.size(); ++i) {
        const Index k = query.seen[i];
        const Number grad_score = terms_.grad_score(probabilities[i], slopes[i], mean,
                                                    terms_.cap > 0 ? &query.cap_slopes[i] : nullptr);
        add_scaled(grad_score, terms_.key_line(terms_.key, head, k), &grad_query[number * width]);
        const auto add_to_row = [&](Index row) {
          add_scaled(grad_score, own, &sums[1][row * width]);
          add_scaled(terms_.math.factor(probabilities[i]), grad_out, &sums[2][row * value_width]);
        };
        add_to_row(k);
        if (members > 0) add_to_row((1 + number / terms_.member_queries) * terms_.keys + k);
      }
      risks.merge(terms_.risks_of_query(head, number, query.flags, &mean));
    }
    for (Index k = 0; k < terms_.keys; ++k)
      risks.merge({.of_keys = Terms::largest(terms_.key_line(terms_.key, head, k)) *
                              Terms::largest(terms_.key_line(terms_.value, head, k))});

    std::array<Numbers, 3> gradients;
    for (int i = 0; i < std::ssize(sums); ++i) {
      const Index parts = i == 0 ? 0 : members;
      const Index count = std::ssize(sums[i]) / (1 + parts);
      for (Index place = 0; place < count; ++place) {
        const auto of_block = [&](Index block) {
          return terms_.gradient(Terms::kGradQuery + i, sums[i][block * count + place], risks);
        };
        const Number whole = of_block(0);
        gradients[i].push_back(parts == 0 ? whole : terms_.or_by_members(whole, [&](Index member) {
          return of_block(1 + member);
        }));
      }
    }
    return gradients;
  }

  Terms terms_;
  PerGroup<Math, Numbers> rows_;
  PerGroup<Math, std::array<Numbers, 3>> gradients_;
};

}  // namespace ulpfuzz::ops
