// The attribute "block" of quantize, dequantize and scaled_matmul.
#pragma once

#include "ulpfuzz/call.hpp"

namespace ulpfuzz::api {

// The values that share a scale. An extent of 0 spans the whole axis.
struct BlockShape {
  Index rows;
  Index cols;
};

// That of the only quantised operand or of `a`, or else that of `b`.
inline BlockShape block_shape(double attribute, bool of_b = false) {
  constexpr BlockShape kShapes[] = {{0, 0}, {1, 0}, {1, 128}, {128, 128}, {1, 64}, {1, 32}, {1, 16}};
  constexpr int kMixed[][2] = {{2, 3}, {3, 2}, {1, 0}, {0, 1}};
  const auto number = static_cast<std::size_t>(attribute);
  if (number < std::size(kShapes)) return kShapes[number];
  return kShapes[kMixed[number - std::size(kShapes)][of_b ? 1 : 0]];
}

}  // namespace ulpfuzz::api
