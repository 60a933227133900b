#pragma once

#include "ulpfuzz/view.hpp"

namespace ulpfuzz::api {

constexpr int kEachLoss = 0;  // values of `reduction`
constexpr int kMeanLoss = 1;

// What the sum of the losses is divided by.
template <class T>
ULPFUZZ_HOST_DEVICE T loss_divisor(const View& target, int reduction, std::int64_t ignore_index) {
  if (reduction != kMeanLoss) return 1;
  std::int64_t kept = 0;
  for (std::int64_t i = 0; i < target.shape[0]; ++i)
    kept += target.at<std::int64_t>(i) != ignore_index ? 1 : 0;
  return static_cast<T>(kept);
}

// Cross-entropy's target distribution for rows of `cols` logits.
template <class T>
struct Smoothing {
  Smoothing(double label_smoothing, std::int64_t cols)
      : on_label(static_cast<T>(1 - label_smoothing)),
        on_each(static_cast<T>(label_smoothing / static_cast<double>(cols))),
        is_on(label_smoothing != 0) {}

  // From -log p of the label, and its sum over the row, which is infinite if a logit is masked.
  ULPFUZZ_HOST_DEVICE T loss(T of_label, T of_all) const {
    return is_on ? on_label * of_label + on_each * of_all : of_label;
  }
  ULPFUZZ_HOST_DEVICE T slope(T probability, bool is_label) const {
    return probability - (is_label ? on_label : 0) - on_each;
  }

  T on_label, on_each;
  bool is_on;
};

}  // namespace ulpfuzz::api
