#pragma once

#include <cmath>

#include "kernels/common/pairwise_sum_call.hpp"

namespace ulpfuzz::api {

// The samples of one channel. A visitor is given `at`, where at(tensor) is that tensor's element.
template <class T, class Sum>
struct Channel {
  std::int64_t size() const { return x.shape[0] * x.shape[2] * x.shape[3]; }

  template <class Visit>
  void for_each(Visit visit) const {
    for (std::int64_t n = 0; n < x.shape[0]; ++n) {
      for (std::int64_t h = 0; h < x.shape[2]; ++h) {
        for (std::int64_t w = 0; w < x.shape[3]; ++w)
          visit([&](const View& tensor) -> T& { return tensor.at<T>(n, c, h, w); });
      }
    }
  }

  template <class Term>
  T sum(Term term) const {
    Sum terms(size());
    for_each([&](auto at) { terms.add(term(at)); });
    return terms.total();
  }

  T mean() const {
    return sum([&](auto at) { return at(x); }) / static_cast<T>(size());
  }
  T variance(T centre) const {
    return sum([&](auto at) { return (at(x) - centre) * (at(x) - centre); }) / static_cast<T>(size());
  }

  const View& x;
  std::int64_t c;
};

template <class T, class Sum = PairwiseSum<T>>
void loops_batch_norm(View x, View running_mean, View running_var, View weight, View bias, View out,
                      View save_mean, View save_invstd, bool training, double momentum, double eps) {
  const auto blend = [rate = static_cast<T>(momentum)](T& old, T fresh) {
    old = (1 - rate) * old + rate * fresh;
  };
  for (std::int64_t c = 0; c < x.shape[1]; ++c) {
    const Channel<T, Sum> channel{x, c};
    const T mean = training ? channel.mean() : running_mean.at<T>(c);
    const T variance = training ? channel.variance(mean) : running_var.at<T>(c);
    const T invstd = 1 / std::sqrt(variance + static_cast<T>(eps));
    const T scale = weight.data != nullptr ? weight.at<T>(c) : 1;
    const T shift = bias.data != nullptr ? bias.at<T>(c) : 0;
    channel.for_each([&](auto at) { at(out) = (at(x) - mean) * invstd * scale + shift; });
    if (!training) continue;
    save_mean.at<T>(c) = mean;
    save_invstd.at<T>(c) = invstd;
    if (running_mean.data == nullptr) continue;
    const auto count = static_cast<T>(channel.size());
    blend(running_mean.at<T>(c), mean);
    blend(running_var.at<T>(c), variance * (count / (count - 1)));
  }
}

template <class T, class Sum = PairwiseSum<T>>
void loops_batch_norm_backward(View grad_out, View x, View weight, View grad_x, View grad_weight,
                               View grad_bias, double eps) {
  for (std::int64_t c = 0; c < x.shape[1]; ++c) {
    const Channel<T, Sum> channel{x, c};
    const T mean = channel.mean();
    const T invstd = 1 / std::sqrt(channel.variance(mean) + static_cast<T>(eps));
    const auto normalized = [&](auto at) { return (at(x) - mean) * invstd; };
    grad_bias.at<T>(c) = channel.sum([&](auto at) { return at(grad_out); });
    grad_weight.at<T>(c) = channel.sum([&](auto at) { return at(grad_out) * normalized(at); });
    const T level = grad_bias.at<T>(c) / static_cast<T>(channel.size());
    const T slope = grad_weight.at<T>(c) / static_cast<T>(channel.size());
    const T scale = weight.data != nullptr ? weight.at<T>(c) : 1;
    channel.for_each(
        [&](auto at) { at(grad_x) = (at(grad_out) - level - normalized(at) * slope) * invstd * scale; });
  }
}

}  // namespace ulpfuzz::api
