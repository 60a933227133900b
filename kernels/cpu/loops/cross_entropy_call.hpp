#pragma once

#include "kernels/common/cross_entropy_call.hpp"
#include "kernels/cpu/loops/softmax_call.hpp"

namespace ulpfuzz::api {

template <class T, class Sum = PairwiseSum<T>>
void loops_cross_entropy(View x, View target, View out, int reduction, double label_smoothing,
                         std::int64_t ignore_index) {
  const Smoothing<T> smoothing(label_smoothing, x.shape[1]);
  const auto loss = [&](std::int64_t i) -> T {
    const auto label = target.at<std::int64_t>(i);
    if (label == ignore_index) return 0;
    if (label < 0 || label >= x.shape[1]) return NAN;
    const LogitRow<T, Sum> row(x, i);
    const auto surprise = [&](std::int64_t j) { return -row.log_probability(j); };
    return smoothing.loss(surprise(label), smoothing.is_on ? sum_of<Sum>(x.shape[1], surprise) : 0);
  };
  if (reduction == kEachLoss) {
    for (std::int64_t i = 0; i < x.shape[0]; ++i) out.at<T>(i) = loss(i);
  } else {
    out.at<T>(0) = sum_of<Sum>(x.shape[0], loss) / loss_divisor<T>(target, reduction, ignore_index);
  }
}

template <class T, class Sum = PairwiseSum<T>>
void loops_cross_entropy_backward(View grad_out, View x, View target, View grad_x, int reduction,
                                  double label_smoothing, std::int64_t ignore_index) {
  const Smoothing<T> smoothing(label_smoothing, x.shape[1]);
  const T divisor = loss_divisor<T>(target, reduction, ignore_index);
  for (std::int64_t i = 0; i < x.shape[0]; ++i) {
    const auto label = target.at<std::int64_t>(i);
    const LogitRow<T, Sum> row(x, i);
    const T scale = grad_out.at<T>(reduction == kEachLoss ? i : 0) / divisor;
    for (std::int64_t j = 0; j < x.shape[1]; ++j)
      grad_x.at<T>(i, j) =
          label == ignore_index ? 0 : scale * smoothing.slope(row.probability(j), j == label);
  }
}

}  // namespace ulpfuzz::api
