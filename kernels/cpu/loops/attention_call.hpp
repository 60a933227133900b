#pragma once

#include <vector>

#include "kernels/common/pairwise_sum_call.hpp"
#include "kernels/common/scalar_math_call.hpp"

namespace ulpfuzz::api {

// One head of one batch, with the maximum and the sum of each query's softmax.
template <class T, class Sum>
struct AttentionHead {
  struct Row {
    T largest, sum;
  };

  T& at(const View& tensor, std::int64_t i, std::int64_t j) const { return tensor.at<T>(batch, head, i, j); }

  T dot(const View& left, std::int64_t i, const View& right, std::int64_t j) const {
    return sum_of<Sum>(left.shape[3], [&](std::int64_t d) { return at(left, i, d) * at(right, j, d); });
  }

  // Row i of `out` becomes `factor` times the weighted sum of the rows of `rows`.
  void mix(const std::vector<T>& weights, const View& rows, T factor, const View& out, std::int64_t i) const {
    for (std::int64_t d = 0; d < rows.shape[3]; ++d) {
      at(out, i, d) =
          factor * sum_of<Sum>(rows.shape[2], [&](std::int64_t j) { return weights[j] * at(rows, j, d); });
    }
  }

  T score(std::int64_t i, std::int64_t j) const {
    const bool has_mask = mask.data != nullptr;
    if (is_causal && j > i) return -INFINITY;
    if (has_mask && mask_is_bool && mask.at<std::uint8_t>(batch, head, i, j) == 0) return -INFINITY;
    return scale * dot(query, i, key, j) + (has_mask && !mask_is_bool ? at(mask, i, j) : 0);
  }

  // A query with every key masked attends to none.
  static T weight(T score, Row row) { return row.sum == 0 ? 0 : std::exp(score - row.largest) / row.sum; }

  Row softmax(std::int64_t i, std::vector<T>& weights) const {
    Row row{-INFINITY, 0};
    for (std::int64_t j = 0; j < key.shape[2]; ++j)
      row.largest = larger(row.largest, weights[j] = score(i, j));
    if (row.largest != -INFINITY)
      row.sum = sum_of<Sum>(key.shape[2], [&](std::int64_t j) { return std::exp(weights[j] - row.largest); });
    for (T& each : weights) each = weight(each, row);
    return row;
  }

  const View &query, &key, &mask;
  std::int64_t batch, head;
  bool mask_is_bool, is_causal;
  T scale;
};

template <class T, class Sum, class Visit>
void for_each_head(const View& query, const View& key, const View& mask, bool mask_is_bool, bool is_causal,
                   double scale, Visit visit) {
  const auto factor = static_cast<T>(scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(query.shape[3])));
  for (std::int64_t batch = 0; batch < query.shape[0]; ++batch) {
    for (std::int64_t head = 0; head < query.shape[1]; ++head)
      visit(AttentionHead<T, Sum>{query, key, mask, batch, head, mask_is_bool, is_causal, factor});
  }
}

template <class T, class Sum = PairwiseSum<T>>
void loops_scaled_dot_product_attention(View query, View key, View value, View mask, View out,
                                        bool mask_is_bool, bool is_causal, double scale) {
  for_each_head<T, Sum>(query, key, mask, mask_is_bool, is_causal, scale, [&](const auto& head) {
    std::vector<T> weights(key.shape[2]);
    for (std::int64_t i = 0; i < query.shape[2]; ++i) {
      head.softmax(i, weights);
      head.mix(weights, value, 1, out, i);
    }
  });
}

template <class T, class Sum = PairwiseSum<T>>
void loops_scaled_dot_product_attention_backward(View grad_out, View query, View key, View value, View mask,
                                                 View grad_query, View grad_key, View grad_value,
                                                 bool mask_is_bool, bool is_causal, double scale) {
  const std::int64_t queries = query.shape[2];
  const std::int64_t keys = key.shape[2];
  for_each_head<T, Sum>(query, key, mask, mask_is_bool, is_causal, scale, [&](const auto& head) {
    std::vector<typename AttentionHead<T, Sum>::Row> rows(queries);
    std::vector<T> means(queries);
    std::vector<T> weights(keys);
    std::vector<T> slopes(keys);
    for (std::int64_t i = 0; i < queries; ++i) {
      rows[i] = head.softmax(i, weights);
      for (std::int64_t j = 0; j < keys; ++j) slopes[j] = head.dot(grad_out, i, value, j);
      means[i] = sum_of<Sum>(keys, [&](std::int64_t j) { return weights[j] * slopes[j]; });
      for (std::int64_t j = 0; j < keys; ++j) slopes[j] = weights[j] * (slopes[j] - means[i]);
      head.mix(slopes, key, head.scale, grad_query, i);
    }
    weights.resize(queries);
    slopes.resize(queries);
    for (std::int64_t j = 0; j < keys; ++j) {
      for (std::int64_t i = 0; i < queries; ++i) {
        weights[i] = head.weight(head.score(i, j), rows[i]);
        slopes[i] = weights[i] * (head.dot(grad_out, i, value, j) - means[i]);
      }
      head.mix(slopes, query, head.scale, grad_key, j);
      head.mix(weights, grad_out, 1, grad_value, j);
    }
  });
}

}  // namespace ulpfuzz::api
