#pragma once

#include "kernels/common/group_norm_call.hpp"
#include "kernels/planted/reductions_call.hpp"

namespace ulpfuzz::api {

ULPFUZZ_HOST_DEVICE inline float element_or(const View& optional, Index i, float absent) {
  return optional.data != nullptr ? optional.at<float>(i) : absent;
}

inline void eps_outside_root_layer_norm(View x, View weight, View bias, View out, float eps, void* stream) {
  for_each_item(x.shape[0], stream, [=] ULPFUZZ_HOST_DEVICE(Index i) {
    const Index cols = x.shape[1];
    const float mean = pairwise(cols, [&](Index j) { return x.at<float>(i, j); }) / static_cast<float>(cols);
    const auto deviation = [&](Index j) { return x.at<float>(i, j) - mean; };
    const float squares = pairwise(cols, [&](Index j) { return deviation(j) * deviation(j); });
    // The mistake: eps belongs under the root.
    const float invstd = 1 / (std::sqrt(squares / static_cast<float>(cols)) + eps);
    for (Index j = 0; j < cols; ++j)
      out.at<float>(i, j) = deviation(j) * invstd * element_or(weight, j, 1) + element_or(bias, j, 0);
  });
}

inline void truncates_output_rms_norm(View x, View weight, View out, float eps, void* stream) {
  for_each_item(x.shape[0], stream, [=] ULPFUZZ_HOST_DEVICE(Index i) {
    const Index cols = x.shape[1];
    const auto widened = [](std::uint32_t bf16) { return from_bits(bf16 << 16); };
    const auto value = [&](Index j) { return widened(x.at<std::uint16_t>(i, j)); };
    const float squares = pairwise(cols, [&](Index j) { return value(j) * value(j); });
    const float invstd = 1 / std::sqrt(squares / static_cast<float>(cols) + eps);
    for (Index j = 0; j < cols; ++j) {
      const float scale = weight.data != nullptr ? widened(weight.at<std::uint16_t>(j)) : 1;
      // The mistake: the top half of a float is not its nearest bf16.
      out.at<std::uint16_t>(i, j) = static_cast<std::uint16_t>(bits_of(value(j) * invstd * scale) >> 16);
    }
  });
}

inline void one_pass_batch_norm(View x, View running_mean, View running_var, View weight, View bias, View out,
                                View save_mean, View save_invstd, bool training, float momentum, float eps,
                                void* stream) {
  for_each_item(x.shape[1], stream, [=] ULPFUZZ_HOST_DEVICE(Index c) {
    const Index samples = x.shape[0] * x.shape[2] * x.shape[3];
    const auto count = static_cast<float>(samples);
    const auto at = [&](const View& tensor, Index i) -> float& {
      return tensor.at<float>(i / x.shape[3] / x.shape[2], c, i / x.shape[3] % x.shape[2], i % x.shape[3]);
    };
    float mean = element_or(running_mean, c, 0);
    float variance = element_or(running_var, c, 0);
    if (training) {
      const float old_mean = mean;
      const float old_variance = variance;
      mean = pairwise(samples, [&](Index i) { return at(x, i); }) / count;
      // The mistake: these two cancel when the mean is large beside the deviation.
      variance = pairwise(samples, [&](Index i) { return at(x, i) * at(x, i); }) / count - mean * mean;
      if (variance < 0) variance = 0;
      save_mean.at<float>(c) = mean;
      save_invstd.at<float>(c) = 1 / std::sqrt(variance + eps);
      if (running_mean.data != nullptr) {
        running_mean.at<float>(c) = (1 - momentum) * old_mean + momentum * mean;
        running_var.at<float>(c) =
            (1 - momentum) * old_variance + momentum * (variance * (count / (count - 1)));
      }
    }
    const float invstd = 1 / std::sqrt(variance + eps);
    for (Index i = 0; i < samples; ++i)
      at(out, i) = (at(x, i) - mean) * invstd * element_or(weight, c, 1) + element_or(bias, c, 0);
  });
}

inline void first_weights_group_norm(View x, View weight, View bias, View out, Index groups, float eps,
                                     void* stream) {
  for_each_item(group_count(x, groups), stream, [=] ULPFUZZ_HOST_DEVICE(Index number) {
    const NormGroup<float, OneThread<float>> group(x, groups, number, eps);
    for (Index i = 0; i < group.size; ++i) {
      // The mistake: the channel is counted from the start of its group.
      const Index c = i / group.area;
      group.at(out, i) = group.normalized(i) * element_or(weight, c, 1) + element_or(bias, c, 0);
    }
  });
}

}  // namespace ulpfuzz::api
