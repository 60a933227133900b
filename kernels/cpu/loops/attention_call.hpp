#pragma once

#include <vector>

#include "kernels/common/attention_rules_call.hpp"
#include "kernels/common/pairwise_sum_call.hpp"
#include "kernels/common/scalar_math_call.hpp"

namespace ulpfuzz::api {

// One head of the keys in one batch. The queries of all the heads that share it are numbered through.
template <class T, class Sum>
struct AttentionHead {
  struct Row {
    T largest, sum;
  };

  std::int64_t queries() const { return group * query.shape[2]; }
  std::int64_t keys() const { return key.shape[2]; }

  T& of_key(const View& tensor, std::int64_t j, std::int64_t d) const {
    return tensor.at<T>(batch, head, j, d);
  }

  template <class Element = T>
  Element& of_query(const View& tensor, std::int64_t i, std::int64_t d = 0) const {
    if (group == 1) return tensor.at<Element>(batch, head, i, d);
    return tensor.at<Element>(batch, head * group + i / query.shape[2], i % query.shape[2], d);
  }

  T dot(const View& left, std::int64_t i, const View& right, std::int64_t j) const {
    const T* row = &of_query(left, i);
    return sum_of<Sum>(left.shape[3],
                       [&](std::int64_t d) { return row[d * left.strides[3]] * of_key(right, j, d); });
  }

  // Query i's row of `out` becomes `factor` times the weighted sum of the keys' rows.
  void mix_keys(const std::vector<T>& weights, const View& rows, T factor, const View& out,
                std::int64_t i) const {
    for (std::int64_t d = 0; d < rows.shape[3]; ++d) {
      of_query(out, i, d) =
          factor * sum_of<Sum>(keys(), [&](std::int64_t j) { return weights[j] * of_key(rows, j, d); });
    }
  }

  // The same the other way round.
  void mix_queries(const std::vector<T>& weights, const View& rows, T factor, const View& out,
                   std::int64_t j) const {
    for (std::int64_t d = 0; d < rows.shape[3]; ++d) {
      of_key(out, j, d) =
          factor * sum_of<Sum>(queries(), [&](std::int64_t i) { return weights[i] * of_query(rows, i, d); });
    }
  }

  T score(std::int64_t i, std::int64_t j) const {
    if (!window.seen_by(i % query.shape[2]).has(j)) return -INFINITY;
    T added = 0;
    if (mask.data != nullptr && mask_kind == kMaskOfBools) {
      if (of_query<std::uint8_t>(mask, i, j) == 0) return -INFINITY;
    } else if (mask.data != nullptr) {
      added = mask_kind == kMaskOfFloats ? of_query<float>(mask, i, j) : of_query(mask, i, j);
    }
    return scaling.score(dot(query, i, key, j)) + added;
  }

  // From the gradient of a score to that of the scaled product.
  T through_cap(T gradient, std::int64_t i, std::int64_t j) const {
    return scaling.cap == 0 || gradient == 0 ? gradient : gradient * scaling.slope(dot(query, i, key, j));
  }

  // A query with every key masked attends to none.
  static T weight(T score, Row row) { return row.sum == 0 ? 0 : std::exp(score - row.largest) / row.sum; }

  Row softmax(std::int64_t i, std::vector<T>& weights) const {
    Row row{-INFINITY, 0};
    for (std::int64_t j = 0; j < keys(); ++j) row.largest = larger(row.largest, weights[j] = score(i, j));
    if (row.largest != -INFINITY)
      row.sum = sum_of<Sum>(keys(), [&](std::int64_t j) { return std::exp(weights[j] - row.largest); });
    for (T& each : weights) each = weight(each, row);
    return row;
  }

  template <class Visit>
  void for_each(Visit visit) {
    for (batch = 0; batch < key.shape[0]; ++batch) {
      for (head = 0; head < key.shape[1]; ++head) {
        group = query.shape[1] / key.shape[1];
        visit();
      }
    }
  }

  const View &query, &key, &mask;
  int mask_kind;
  KeyWindow window;
  ScoreScale<T> scaling;
  std::int64_t batch = 0, head = 0, group = 1;
};

template <class T, class Sum = PairwiseSum<T>>
void loops_scaled_dot_product_attention(View query, View key, View value, View mask, View out, View logsumexp,
                                        View cu_seqlens_q, View cu_seqlens_k, int mask_kind, bool is_causal,
                                        double scale, std::int64_t window_left, std::int64_t window_right,
                                        bool bottom_right, double soft_cap) {
  const KeyWindow window(query, key, cu_seqlens_q, cu_seqlens_k, is_causal, window_left, window_right,
                         bottom_right);
  AttentionHead<T, Sum> head{query, key, mask, mask_kind, window, {query, scale, soft_cap}};
  head.for_each([&] {
    std::vector<T> weights(head.keys());
    for (std::int64_t i = 0; i < head.queries(); ++i) {
      const auto [largest, sum] = head.softmax(i, weights);
      head.mix_keys(weights, value, 1, out, i);
      if (logsumexp.data != nullptr) head.of_query(logsumexp, i) = largest + std::log(sum);
    }
  });
}

template <class T, class Sum = PairwiseSum<T>>
void loops_scaled_dot_product_attention_backward(View grad_out, View query, View key, View value, View mask,
                                                 View grad_query, View grad_key, View grad_value,
                                                 View cu_seqlens_q, View cu_seqlens_k, int mask_kind,
                                                 bool is_causal, double scale, std::int64_t window_left,
                                                 std::int64_t window_right, bool bottom_right,
                                                 double soft_cap) {
  const KeyWindow window(query, key, cu_seqlens_q, cu_seqlens_k, is_causal, window_left, window_right,
                         bottom_right);
  AttentionHead<T, Sum> head{query, key, mask, mask_kind, window, {query, scale, soft_cap}};
  head.for_each([&] {
    const std::int64_t queries = head.queries();
    const std::int64_t keys = head.keys();
    std::vector<typename AttentionHead<T, Sum>::Row> rows(queries);
    std::vector<T> means(queries);
    std::vector<T> weights(keys);
    std::vector<T> slopes(keys);
    for (std::int64_t i = 0; i < queries; ++i) {
      rows[i] = head.softmax(i, weights);
      for (std::int64_t j = 0; j < keys; ++j) slopes[j] = head.dot(grad_out, i, value, j);
      means[i] = sum_of<Sum>(keys, [&](std::int64_t j) { return weights[j] * slopes[j]; });
      for (std::int64_t j = 0; j < keys; ++j)
        slopes[j] = head.through_cap(weights[j] * (slopes[j] - means[i]), i, j);
      head.mix_keys(slopes, key, head.scaling.scale, grad_query, i);
    }
    weights.resize(queries);
    slopes.resize(queries);
    for (std::int64_t j = 0; j < keys; ++j) {
      for (std::int64_t i = 0; i < queries; ++i) {
        weights[i] = head.weight(head.score(i, j), rows[i]);
        slopes[i] = head.through_cap(weights[i] * (head.dot(grad_out, i, value, j) - means[i]), i, j);
      }
      head.mix_queries(slopes, query, head.scaling.scale, grad_key, j);
      head.mix_queries(weights, grad_out, 1, grad_value, j);
    }
  });
}

}  // namespace ulpfuzz::api
