#pragma once

#include <cmath>

#include "ulpfuzz/view.hpp"

namespace ulpfuzz::api {

// Calls visit(n, h, w) for each sample of a channel.
template <class Visit>
void for_each_sample(const View& x, Visit visit) {
  for (std::int64_t n = 0; n < x.shape[0]; ++n) {
    for (std::int64_t h = 0; h < x.shape[2]; ++h) {
      for (std::int64_t w = 0; w < x.shape[3]; ++w) visit(n, h, w);
    }
  }
}

// The mean of term(x) over a channel, summed in blocks of about the square root of its length.
template <class T, class Term>
T channel_mean(const View& x, std::int64_t c, Term term) {
  const auto count = static_cast<T>(x.shape[0] * x.shape[2] * x.shape[3]);
  const auto block = static_cast<std::int64_t>(std::sqrt(count));
  T total = 0;
  T sum = 0;
  std::int64_t summed = 0;
  for_each_sample(x, [&](std::int64_t n, std::int64_t h, std::int64_t w) {
    sum += term(x.at<T>(n, c, h, w));
    if (++summed < block) return;
    total += sum;
    sum = 0;
    summed = 0;
  });
  return (total + sum) / count;
}

template <class T>
void loops_batch_norm(View x, View running_mean, View running_var, View weight, View bias, View out,
                      View save_mean, View save_invstd, bool training, double momentum, double eps) {
  const auto count = static_cast<T>(x.shape[0] * x.shape[2] * x.shape[3]);
  const auto blend = [rate = static_cast<T>(momentum)](T& old, T fresh) {
    old = (1 - rate) * old + rate * fresh;
  };
  for (std::int64_t c = 0; c < x.shape[1]; ++c) {
    const T mean = training ? channel_mean<T>(x, c, [](T value) { return value; }) : running_mean.at<T>(c);
    const auto squared_deviation = [mean](T value) { return (value - mean) * (value - mean); };
    const T variance = training ? channel_mean<T>(x, c, squared_deviation) : running_var.at<T>(c);
    const T invstd = 1 / std::sqrt(variance + static_cast<T>(eps));
    const T scale = weight.data != nullptr ? weight.at<T>(c) : 1;
    const T shift = bias.data != nullptr ? bias.at<T>(c) : 0;
    for_each_sample(x, [&](std::int64_t n, std::int64_t h, std::int64_t w) {
      out.at<T>(n, c, h, w) = (x.at<T>(n, c, h, w) - mean) * invstd * scale + shift;
    });
    if (!training) continue;
    save_mean.at<T>(c) = mean;
    save_invstd.at<T>(c) = invstd;
    if (running_mean.data == nullptr) continue;
    blend(running_mean.at<T>(c), mean);
    blend(running_var.at<T>(c), variance * (count / (count - 1)));
  }
}

}  // namespace ulpfuzz::api
