#pragma once

#include "kernels/common/pairwise_sum_call.hpp"
#include "kernels/common/scalar_math_call.hpp"

namespace ulpfuzz::api {

// One row of logits, shifted by its maximum.
template <class T, class Sum>
struct LogitRow {
  ULPFUZZ_HOST_DEVICE LogitRow(const View& logits, std::int64_t row) : x(logits), i(row) {
    for (std::int64_t j = 0; j < x.shape[1]; ++j) largest = larger(largest, x.at<T>(i, j));
    sum = sum_of<Sum>(x.shape[1], [this](std::int64_t j) { return std::exp(shifted(j)); });
    log_sum = std::log(sum);
  }
  ULPFUZZ_HOST_DEVICE T shifted(std::int64_t j) const { return x.at<T>(i, j) - largest; }
  ULPFUZZ_HOST_DEVICE T probability(std::int64_t j) const { return std::exp(shifted(j)) / sum; }
  T log_probability(std::int64_t j) const { return shifted(j) - log_sum; }

  const View& x;
  std::int64_t i;
  T largest = -INFINITY, sum = 0, log_sum = 0;
};

template <class T, class Sum = PairwiseSum<T>>
void loops_softmax(View x, View out) {
  for (std::int64_t i = 0; i < x.shape[0]; ++i) {
    const LogitRow<T, Sum> row(x, i);
    for (std::int64_t j = 0; j < x.shape[1]; ++j) out.at<T>(i, j) = row.probability(j);
  }
}

template <class T, class Sum = PairwiseSum<T>>
void loops_log_softmax(View x, View out) {
  for (std::int64_t i = 0; i < x.shape[0]; ++i) {
    const LogitRow<T, Sum> row(x, i);
    for (std::int64_t j = 0; j < x.shape[1]; ++j) out.at<T>(i, j) = row.log_probability(j);
  }
}

template <class T, class Sum = PairwiseSum<T>>
void loops_logsumexp(View x, View out) {
  for (std::int64_t i = 0; i < x.shape[0]; ++i) {
    const LogitRow<T, Sum> row(x, i);
    out.at<T>(i) = std::isinf(row.largest) ? row.largest : row.largest + row.log_sum;
  }
}

template <class T, class Sum = PairwiseSum<T>>
void loops_softmax_backward(View grad_out, View x, View grad_x) {
  for (std::int64_t i = 0; i < x.shape[0]; ++i) {
    const LogitRow<T, Sum> row(x, i);
    const T mean =
        sum_of<Sum>(x.shape[1], [&](std::int64_t j) { return grad_out.at<T>(i, j) * row.probability(j); });
    for (std::int64_t j = 0; j < x.shape[1]; ++j)
      grad_x.at<T>(i, j) = row.probability(j) * (grad_out.at<T>(i, j) - mean);
  }
}

template <class T, class Sum = PairwiseSum<T>>
void loops_log_softmax_backward(View grad_out, View x, View grad_x) {
  for (std::int64_t i = 0; i < x.shape[0]; ++i) {
    const LogitRow<T, Sum> row(x, i);
    const T total = sum_of<Sum>(x.shape[1], [&](std::int64_t j) { return grad_out.at<T>(i, j); });
    for (std::int64_t j = 0; j < x.shape[1]; ++j)
      grad_x.at<T>(i, j) = grad_out.at<T>(i, j) - row.probability(j) * total;
  }
}

template <class T, class Sum = PairwiseSum<T>>
void loops_logsumexp_backward(View grad_out, View x, View grad_x) {
  for (std::int64_t i = 0; i < x.shape[0]; ++i) {
    const LogitRow<T, Sum> row(x, i);
    for (std::int64_t j = 0; j < x.shape[1]; ++j) grad_x.at<T>(i, j) = grad_out.at<T>(i) * row.probability(j);
  }
}

}  // namespace ulpfuzz::api
