#pragma once

#include <cmath>
#include <vector>

#include "kernels/common/pairwise_sum_call.hpp"

namespace ulpfuzz::api {

template <class T>
struct RowScale {
  T normalized(T value) const { return (value - mean) * invstd; }
  T mean, invstd;
};

// Layer norm centres its rows, and RMS norm does not.
template <class T, class Sum>
RowScale<T> row_scale(const View& x, std::int64_t i, bool centres, double eps) {
  const auto count = static_cast<T>(x.shape[1]);
  const T mean = centres ? sum_of<Sum>(x.shape[1], [&](std::int64_t j) { return x.at<T>(i, j); }) / count : 0;
  const T squares = sum_of<Sum>(
      x.shape[1], [&](std::int64_t j) { return (x.at<T>(i, j) - mean) * (x.at<T>(i, j) - mean); });
  return {mean, 1 / std::sqrt(squares / count + static_cast<T>(eps))};
}

template <class T, class Sum>
void normalize_rows(const View& x, const View& weight, const View& bias, const View& out, bool centres,
                    double eps) {
  for (std::int64_t i = 0; i < x.shape[0]; ++i) {
    const RowScale<T> scale = row_scale<T, Sum>(x, i, centres, eps);
    for (std::int64_t j = 0; j < x.shape[1]; ++j) {
      out.at<T>(i, j) = scale.normalized(x.at<T>(i, j)) * (weight.data != nullptr ? weight.at<T>(j) : 1) +
                        (bias.data != nullptr ? bias.at<T>(j) : 0);
    }
  }
}

template <class T, class Sum>
void normalize_rows_backward(const View& grad_out, const View& x, const View& weight, const View& grad_x,
                             const View& grad_weight, bool centres, double eps) {
  const auto count = static_cast<T>(x.shape[1]);
  std::vector<RowScale<T>> scales;
  const auto normalized = [&](std::int64_t i, std::int64_t j) { return scales[i].normalized(x.at<T>(i, j)); };
  for (std::int64_t i = 0; i < x.shape[0] && x.shape[1] > 0; ++i) {
    scales.push_back(row_scale<T, Sum>(x, i, centres, eps));
    const auto grad = [&](std::int64_t j) {
      return grad_out.at<T>(i, j) * (weight.data != nullptr ? weight.at<T>(j) : 1);
    };
    const T level = centres ? sum_of<Sum>(x.shape[1], grad) / count : 0;
    const T slope =
        sum_of<Sum>(x.shape[1], [&](std::int64_t j) { return grad(j) * normalized(i, j); }) / count;
    for (std::int64_t j = 0; j < x.shape[1]; ++j)
      grad_x.at<T>(i, j) = (grad(j) - level - normalized(i, j) * slope) * scales[i].invstd;
  }
  for (std::int64_t j = 0; j < x.shape[1]; ++j) {
    grad_weight.at<T>(j) =
        sum_of<Sum>(x.shape[0], [&](std::int64_t i) { return grad_out.at<T>(i, j) * normalized(i, j); });
  }
}

template <class T, class Sum = PairwiseSum<T>>
void loops_layer_norm(View x, View weight, View bias, View out, double eps) {
  normalize_rows<T, Sum>(x, weight, bias, out, true, eps);
}

template <class T, class Sum = PairwiseSum<T>>
void loops_rms_norm(View x, View weight, View out, double eps) {
  normalize_rows<T, Sum>(x, weight, {}, out, false, eps);
}

template <class T, class Sum = PairwiseSum<T>>
void loops_layer_norm_backward(View grad_out, View x, View weight, View grad_x, View grad_weight,
                               View grad_bias, double eps) {
  normalize_rows_backward<T, Sum>(grad_out, x, weight, grad_x, grad_weight, true, eps);
  for (std::int64_t j = 0; j < x.shape[1]; ++j)
    grad_bias.at<T>(j) = sum_of<Sum>(x.shape[0], [&](std::int64_t i) { return grad_out.at<T>(i, j); });
}

template <class T, class Sum = PairwiseSum<T>>
void loops_rms_norm_backward(View grad_out, View x, View weight, View grad_x, View grad_weight, double eps) {
  normalize_rows_backward<T, Sum>(grad_out, x, weight, grad_x, grad_weight, false, eps);
}

}  // namespace ulpfuzz::api
