#pragma once

#include "kernels/common/pairwise_sum_call.hpp"
#include "kernels/items/items.hpp"
#include "kernels/planted/formats_call.hpp"

namespace ulpfuzz::api {

template <class Term>
ULPFUZZ_HOST_DEVICE float pairwise(Index count, Term term) {
  return sum_of<PairwiseSum<float>>(count, term);
}

inline void half_accumulator_sum(View x, View out, void* stream) {
  for_each_item(x.shape[0], stream, [=] ULPFUZZ_HOST_DEVICE(Index i) {
    // The mistake: the sum has the dtype of its terms.
    Half sum(0);
    for (Index j = 0; j < x.shape[1]; ++j) sum = Half(sum.value() + x.at<Half>(i, j).value());
    out.at<Half>(i) = sum;
  });
}

inline void drops_tile_mean(View x, View out, void* stream) {
  const Index cols = x.shape[1];
  // The mistake: a long row is shared out in whole tiles of 256, and the rest goes to nobody.
  const Index covered = cols > 8192 ? cols / 256 * 256 : cols;
  for_each_item(x.shape[0], stream, [=] ULPFUZZ_HOST_DEVICE(Index i) {
    out.at<float>(i) =
        pairwise(covered, [&](Index j) { return x.at<float>(i, j); }) / static_cast<float>(cols);
  });
}

inline void swallows_nan_max(View x, View out, void* stream) {
  for_each_item(x.shape[0], stream, [=] ULPFUZZ_HOST_DEVICE(Index i) {
    float largest = x.at<float>(i, 0);
    // The mistake: fmax prefers a number to a NaN.
    for (Index j = 1; j < x.shape[1]; ++j) largest = std::fmax(largest, x.at<float>(i, j));
    out.at<float>(i) = largest;
  });
}

inline void half_products_dot(View x, View y, View out, void* stream) {
  for_each_item(x.shape[0], stream, [=] ULPFUZZ_HOST_DEVICE(Index i) {
    // The mistake: the factors are multiplied before they are widened.
    const auto product = [&](Index j) { return Half(x.at<Half>(i, j).value() * y.at<Half>(i, j).value()); };
    out.at<Half>(i) = Half(pairwise(x.shape[1], [&](Index j) { return product(j).value(); }));
  });
}

inline void one_pass_var(View x, View out, Index correction, void* stream) {
  for_each_item(x.shape[0], stream, [=] ULPFUZZ_HOST_DEVICE(Index i) {
    const Index cols = x.shape[1];
    const float sum = pairwise(cols, [&](Index j) { return x.at<float>(i, j); });
    const float squares = pairwise(cols, [&](Index j) { return x.at<float>(i, j) * x.at<float>(i, j); });
    // The mistake: these two cancel when the mean is large beside the deviation.
    out.at<float>(i) =
        (squares - sum / static_cast<float>(cols) * sum) / static_cast<float>(cols - correction);
  });
}

inline void drops_carry_cumsum(View x, View out, void* stream) {
  for_each_item(x.shape[0], stream, [=] ULPFUZZ_HOST_DEVICE(Index i) {
    float carry = 0;
    for (Index first = 0; first < x.shape[1]; first += 1024) {
      PairwiseSum<float> tile(1024);
      for (Index j = first; j < first + 1024 && j < x.shape[1]; ++j) {
        tile.add(x.at<float>(i, j));
        out.at<float>(i, j) = carry + tile.total();
      }
      // The mistake: = for +=, which shows from the third tile on.
      carry = tile.total();
    }
  });
}

}  // namespace ulpfuzz::api
