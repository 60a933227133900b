#pragma once

#include "ulpfuzz/view.hpp"

namespace ulpfuzz::api {

ULPFUZZ_HOST_DEVICE inline std::int64_t pairs_of(const View& x) {
  return x.shape[0] * x.shape[1] * x.shape[2] * (x.shape[3] / 2);
}

// One of the pairs that RoPE turns, by its number among all of them.
struct RotaryPair {
  ULPFUZZ_HOST_DEVICE RotaryPair(const View& x, std::int64_t item, bool interleaved) {
    const std::int64_t half = x.shape[3] / 2;
    pair = item % half;
    position = item / half % x.shape[2];
    head = item / half / x.shape[2] % x.shape[1];
    batch = item / half / x.shape[2] / x.shape[1];
    first = interleaved ? 2 * pair : pair;
    second = first + (interleaved ? 1 : half);
  }

  template <class T, class Real>
  ULPFUZZ_HOST_DEVICE void turn(const View& x, Real cosine, Real sine, const View& out) const {
    const auto a = static_cast<Real>(x.at<T>(batch, head, position, first));
    const auto b = static_cast<Real>(x.at<T>(batch, head, position, second));
    out.at<T>(batch, head, position, first) = static_cast<T>(a * cosine - b * sine);
    out.at<T>(batch, head, position, second) = static_cast<T>(b * cosine + a * sine);
  }

  std::int64_t batch, head, position, pair, first, second;
};

}  // namespace ulpfuzz::api
