#pragma once

#include "kernels/common/cross_entropy_call.hpp"
#include "kernels/cpu/loops/softmax_call.hpp"
#include "kernels/planted/reductions_call.hpp"

namespace ulpfuzz::api {

inline void no_maximum_softmax(View x, View out, void* stream) {
  for_each_item(x.shape[0], stream, [=] ULPFUZZ_HOST_DEVICE(Index i) {
    // The mistake: unless the row's maximum is subtracted first, exp overflows from 88.7 on.
    const float sum = pairwise(x.shape[1], [&](Index j) { return std::exp(x.at<float>(i, j)); });
    for (Index j = 0; j < x.shape[1]; ++j) out.at<float>(i, j) = std::exp(x.at<float>(i, j)) / sum;
  });
}

// A sound softmax of one row.
using Probabilities = LogitRow<float, PairwiseSum<float>>;

inline void log_of_underflow_cross_entropy(View x, View target, View out, int reduction,
                                           double label_smoothing, Index ignore_index, void* workspace,
                                           void* stream) {
  const Smoothing<float> smoothing(label_smoothing, x.shape[1]);
  const View losses = reduction == kEachLoss ? out : View{workspace, {x.shape[0]}, {1}};
  for_each_item(x.shape[0], stream, [=] ULPFUZZ_HOST_DEVICE(Index i) {
    const auto label = target.at<Index>(i);
    losses.at<float>(i) = label == ignore_index ? 0 : NAN;
    if (label == ignore_index || label < 0 || label >= x.shape[1]) return;
    const Probabilities p(x, i);
    // The mistake: it takes the logarithm of a probability, which may have underflowed to 0.
    const auto surprise = [&](Index j) { return -std::log(p.probability(j)); };
    losses.at<float>(i) =
        smoothing.loss(surprise(label), smoothing.is_on ? pairwise(x.shape[1], surprise) : 0);
  });
  for_each_item(reduction == kEachLoss ? 0 : 1, stream, [=] ULPFUZZ_HOST_DEVICE(Index /*item*/) {
    out.at<float>(0) = pairwise(x.shape[0], [&](Index i) { return losses.at<float>(i); }) /
                       loss_divisor<float>(target, reduction, ignore_index);
  });
}

inline void divides_by_probability_cross_entropy_backward(View grad_out, View x, View target, View grad_x,
                                                          int reduction, double label_smoothing,
                                                          Index ignore_index, void* workspace, void* stream) {
  const Smoothing<float> smoothing(label_smoothing, x.shape[1]);
  auto* divisor = static_cast<float*>(workspace);
  for_each_item(1, stream, [=] ULPFUZZ_HOST_DEVICE(Index /*item*/) {
    *divisor = loss_divisor<float>(target, reduction, ignore_index);
  });
  for_each_item(x.shape[0], stream, [=] ULPFUZZ_HOST_DEVICE(Index i) {
    const auto label = target.at<Index>(i);
    const Probabilities p(x, i);
    // The mistake: it goes back through the logarithm and then through softmax, so it divides by a
    // probability that may have underflowed to 0.
    const auto grad_p = [&](Index j) {
      const float wanted = (j == label ? smoothing.on_label : 0) + smoothing.on_each;
      return wanted == 0 ? 0 : -wanted / p.probability(j);
    };
    const float mean = pairwise(x.shape[1], [&](Index j) { return grad_p(j) * p.probability(j); });
    const float scale = grad_out.at<float>(reduction == kEachLoss ? i : 0) / *divisor;
    for (Index j = 0; j < x.shape[1]; ++j)
      grad_x.at<float>(i, j) = label == ignore_index ? 0 : scale * (p.probability(j) * (grad_p(j) - mean));
  });
}

inline void causal_tile_scaled_dot_product_attention(View query, View key, View value, View /*no_mask*/,
                                                     View out, bool is_causal, double scale, void* workspace,
                                                     void* stream) {
  const Index heads = query.shape[1];
  const Index queries = query.shape[2];
  const Index keys = key.shape[2];
  const auto factor =
      static_cast<float>(scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(query.shape[3])));
  for_each_item(query.shape[0] * heads * queries, stream, [=] ULPFUZZ_HOST_DEVICE(Index item) {
    const Index i = item % queries;
    const auto at = [&](const View& tensor, Index row, Index d) -> float& {
      return tensor.at<float>(item / queries / heads, item / queries % heads, row, d);
    };
    // The mistake: a causal query needs the tiles of 32 that hold i + 1 keys, not i.
    const Index tiles = i == 0 ? 1 : (i + 31) / 32;
    Index seen = 0;
    while (seen < keys && (!is_causal || (seen <= i && seen < tiles * 32))) ++seen;
    const View scores{static_cast<float*>(workspace) + item * keys, {1, seen}, {0, 1}};
    for (Index j = 0; j < seen; ++j) {
      scores.at<float>(0, j) =
          factor * pairwise(query.shape[3], [&](Index d) { return at(query, i, d) * at(key, j, d); });
    }
    const Probabilities p(scores, 0);
    for (Index j = 0; j < seen; ++j) scores.at<float>(0, j) = p.probability(j);
    for (Index d = 0; d < query.shape[3]; ++d)
      at(out, i, d) = pairwise(seen, [&](Index j) { return scores.at<float>(0, j) * at(value, j, d); });
  });
}

}  // namespace ulpfuzz::api
