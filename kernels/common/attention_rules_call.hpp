// Which keys a query sees, and how a product becomes a score, for our own attention kernels.
#pragma once

#include <cmath>

#include "ulpfuzz/view.hpp"

namespace ulpfuzz::api {

enum MaskKind { kMaskLikeQuery, kMaskOfBools, kMaskOfFloats };

struct KeyRange {
  ULPFUZZ_HOST_DEVICE bool has(std::int64_t key) const { return key >= first && key < end; }

  std::int64_t first, end;
};

struct KeyWindow {
  KeyWindow(const View& query, const View& key, const View& cu_seqlens_q, const View& cu_seqlens_k,
            bool is_causal, std::int64_t window_left, std::int64_t window_right, bool at_bottom_right)
      : queries(query.shape[2]),
        keys(key.shape[2]),
        query_offsets(cu_seqlens_q),
        key_offsets(cu_seqlens_k.data != nullptr ? cu_seqlens_k : cu_seqlens_q),
        left(window_left),
        right(is_causal ? 0 : window_right),
        bottom_right(at_bottom_right) {}

  ULPFUZZ_HOST_DEVICE KeyRange seen_by(std::int64_t query) const {
    KeyRange own{0, queries};
    KeyRange seen{0, keys};
    if (query_offsets.data != nullptr) {
      std::int64_t sequence = 0;
      while (query_offsets.at<std::int32_t>(sequence + 1) <= query) ++sequence;
      own = {query_offsets.at<std::int32_t>(sequence), query_offsets.at<std::int32_t>(sequence + 1)};
      seen = {key_offsets.at<std::int32_t>(sequence), key_offsets.at<std::int32_t>(sequence + 1)};
    }
    const std::int64_t diagonal = query + (bottom_right ? seen.end - own.end : seen.first - own.first);
    if (left >= 0 && diagonal - left > seen.first) seen.first = diagonal - left;
    if (right >= 0 && diagonal + right + 1 < seen.end) seen.end = diagonal + right + 1;
    return seen;
  }

  // True if no query sees a key with a larger number than its own.
  ULPFUZZ_HOST_DEVICE bool is_lower_triangle() const {
    return right == 0 && !bottom_right && query_offsets.data == nullptr;
  }

  std::int64_t queries, keys;
  View query_offsets, key_offsets;
  std::int64_t left, right;  // -1 for no limit
  bool bottom_right;
};

template <class T>
struct ScoreScale {
  ScoreScale(const View& query, double given_scale, double soft_cap)
      : scale(static_cast<T>(given_scale != 0 ? given_scale
                                              : 1 / std::sqrt(static_cast<double>(query.shape[3])))),
        cap(static_cast<T>(soft_cap)) {}

  ULPFUZZ_HOST_DEVICE T squashed(T product) const { return std::tanh(scale * product / cap); }
  ULPFUZZ_HOST_DEVICE T score(T product) const {
    return cap == 0 ? scale * product : cap * squashed(product);
  }

  // Of the cap, which must not be 0.
  ULPFUZZ_HOST_DEVICE T slope(T product) const { return 1 - squashed(product) * squashed(product); }

  T scale, cap;
};

}  // namespace ulpfuzz::api
