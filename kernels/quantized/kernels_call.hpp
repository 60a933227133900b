// Kernels for block-scaled formats that widen every code to f32 in software.
#pragma once

#include "kernels/items/items.hpp"
#include "kernels/quantized/codes_call.hpp"

namespace ulpfuzz::api {

struct QuantizeBlock {
  ULPFUZZ_HOST_DEVICE float scale_for(float peak) const {
    const float largest = codes.format.largest;
    if (scales.format.fraction_bits > 0) return peak / (largest * tensor_scale);
    if (peak == 0 || std::isinf(peak)) return 1;
    const int power = std::ilogb(peak) - std::ilogb(largest);
    return std::ldexp(1.0F, rounds_up && std::ldexp(peak, -power) > largest ? power + 1 : power);
  }

  ULPFUZZ_HOST_DEVICE void operator()(Index item) const {
    const Index block_row = item / scales.view.shape[1];
    const Index block_col = item % scales.view.shape[1];
    const Index top = block_row * block.rows;
    const Index left = block_col * block.cols;
    const Index bottom =
        block.rows > 0 && top + block.rows < x.view.shape[0] ? top + block.rows : x.view.shape[0];
    const Index right =
        block.cols > 0 && left + block.cols < x.view.shape[1] ? left + block.cols : x.view.shape[1];
    float peak = min_amax;
    for (Index row = top; row < bottom; ++row) {
      for (Index col = left; col < right; ++col) peak = std::fmax(peak, std::fabs(x.get(row, col)));
    }
    scales.set(block_row, block_col, scale_for(peak), false);
    const float scale = scales.get(block_row, block_col);
    for (Index row = top; row < bottom; ++row) {
      for (Index col = left; col < right; ++col)
        codes.set(row, col, scale > 0 ? x.get(row, col) / scale / tensor_scale : 0, false);
    }
  }

  Codes x, codes, scales;
  Block block;
  float tensor_scale, min_amax;
  bool rounds_up;
};

inline void quantize(Codes x, Codes codes, Codes scales, Block block, double tensor_scale, double min_amax,
                     bool rounds_up, void* stream) {
  for_each_item(scales.view.shape[0] * scales.view.shape[1], stream,
                QuantizeBlock{x, codes, scales, block, static_cast<float>(tensor_scale),
                              static_cast<float>(min_amax), rounds_up});
}

struct DequantizeElement {
  ULPFUZZ_HOST_DEVICE void operator()(Index item) const {
    const Index row = item / out.view.shape[1];
    const Index col = item % out.view.shape[1];
    const float zero = zero_points.view.data != nullptr ? block.scale_in(zero_points, row, col) : 0;
    out.set(row, col, (codes.get(row, col) - zero) * block.scale_in(scales, row, col) * tensor_scale, true);
  }

  Codes codes, scales, out, zero_points;
  Block block;
  float tensor_scale;
};

inline void dequantize(Codes codes, Codes scales, Codes out, Codes zero_points, Block block,
                       double tensor_scale, void* stream) {
  for_each_item(out.view.shape[0] * out.view.shape[1], stream,
                DequantizeElement{codes, scales, out, zero_points, block, static_cast<float>(tensor_scale)});
}

struct ScaledDot {
  ULPFUZZ_HOST_DEVICE void operator()(Index item) const {
    constexpr Index kShortestBlock = 16;
    const Index row = item / out.view.shape[1];
    const Index col = item % out.view.shape[1];
    double total = 0;
    for (Index first = 0; first < terms; first += kShortestBlock) {
      float part = 0;
      for (Index k = first; k < terms && k < first + kShortestBlock; ++k)
        part += a.get(row, k) * b.get(col, k);
      double scaled = part;
      if (a_scales.view.data != nullptr) scaled *= a_block.scale_in(a_scales, row, first);
      if (b_scales.view.data != nullptr) scaled *= b_block.scale_in(b_scales, col, first);
      total += scaled;
    }
    total = alpha * total + (bias.view.data != nullptr ? bias.get(col, 0) : 0);
    if (activation == 1 && total < 0) total = 0;
    if (activation == 2)
      total = total / 2 * (1 + std::tanh(0.7978845608028654 * (total + 0.044715 * total * total * total)));
    if (out.format.exponent_bits == 0) {
      out.view.at<std::int32_t>(row, col) = static_cast<std::int32_t>(static_cast<std::int64_t>(total));
    } else {
      out.set(row, col, static_cast<float>(total), true);
    }
  }

  Codes a, b, a_scales, b_scales, bias, out;
  Block a_block, b_block;
  Index terms;
  double alpha;
  int activation;  // none, relu or gelu
};

inline void scaled_matmul(Codes a, Codes b, Codes a_scales, Codes b_scales, Codes bias, Codes out,
                          Block a_block, Block b_block, Index terms, double alpha, int activation,
                          void* stream) {
  for_each_item(out.view.shape[0] * out.view.shape[1], stream,
                ScaledDot{a, b, a_scales, b_scales, bias, out, a_block, b_block, terms, alpha, activation});
}

}  // namespace ulpfuzz::api
