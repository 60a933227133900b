#pragma once

#include "kernels/common/pairwise_sum_call.hpp"
#include "kernels/common/scalar_math_call.hpp"

namespace ulpfuzz::api {

template <class T, class Sum = PairwiseSum<T>>
void loops_sum(View x, View out) {
  for (std::int64_t i = 0; i < x.shape[0]; ++i)
    out.at<T>(i) = sum_of<Sum>(x.shape[1], [&](std::int64_t j) { return x.at<T>(i, j); });
}

template <class T, class Sum = PairwiseSum<T>>
void loops_mean(View x, View out) {
  loops_sum<T, Sum>(x, out);
  for (std::int64_t i = 0; i < x.shape[0]; ++i) out.at<T>(i) /= static_cast<T>(x.shape[1]);
}

template <class T>
void loops_max(View x, View out) {
  for (std::int64_t i = 0; i < x.shape[0]; ++i) {
    T largest = -INFINITY;
    for (std::int64_t j = 0; j < x.shape[1]; ++j) largest = larger(largest, x.at<T>(i, j));
    out.at<T>(i) = largest;
  }
}

template <class T, class Sum = PairwiseSum<T>>
void loops_dot(View x, View y, View out) {
  for (std::int64_t i = 0; i < x.shape[0]; ++i)
    out.at<T>(i) = sum_of<Sum>(x.shape[1], [&](std::int64_t j) { return x.at<T>(i, j) * y.at<T>(i, j); });
}

template <class T, class Sum = PairwiseSum<T>>
void loops_norm(View x, View out, int p) {
  for (std::int64_t i = 0; i < x.shape[0]; ++i) {
    const T sum = sum_of<Sum>(x.shape[1], [&](std::int64_t j) {
      const T size = std::fabs(x.at<T>(i, j));
      return p == 1 ? size : size * size;
    });
    out.at<T>(i) = p == 1 ? sum : std::sqrt(sum);
  }
}

template <class T, class Sum = PairwiseSum<T>>
void loops_var(View x, View out, std::int64_t correction) {
  loops_mean<T, Sum>(x, out);
  for (std::int64_t i = 0; i < x.shape[0]; ++i) {
    const T squares = sum_of<Sum>(x.shape[1], [&, mean = out.at<T>(i)](std::int64_t j) {
      return (x.at<T>(i, j) - mean) * (x.at<T>(i, j) - mean);
    });
    out.at<T>(i) = squares / static_cast<T>(x.shape[1] - correction);
  }
}

template <class T, class Sum = PairwiseSum<T>>
void loops_std(View x, View out, std::int64_t correction) {
  loops_var<T, Sum>(x, out, correction);
  for (std::int64_t i = 0; i < x.shape[0]; ++i) out.at<T>(i) = std::sqrt(out.at<T>(i));
}

template <class T, class Sum = PairwiseSum<T>>
void loops_cumsum(View x, View out) {
  for (std::int64_t i = 0; i < x.shape[0]; ++i) {
    Sum sum(x.shape[1]);
    for (std::int64_t j = 0; j < x.shape[1]; ++j) {
      sum.add(x.at<T>(i, j));
      out.at<T>(i, j) = sum.total();
    }
  }
}

}  // namespace ulpfuzz::api
