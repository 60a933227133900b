// Convolution and pooling.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "ulpfuzz/view.hpp"

namespace ulpfuzz::api {

// Calls body(n, c, h, w) for every element.
template <class Body>
void for_each_pixel(const View& images, Body body) {
  for (std::int64_t n = 0; n < images.shape[0]; ++n) {
    for (std::int64_t c = 0; c < images.shape[1]; ++c) {
      for (std::int64_t h = 0; h < images.shape[2]; ++h) {
        for (std::int64_t w = 0; w < images.shape[3]; ++w) body(n, c, h, w);
      }
    }
  }
}

template <class T>
void clear_images(const View& images) {
  for_each_pixel(images, [&](auto... at) { images.at<T>(at...) = 0; });
}

// The stride, padding and dilation, each for h and then w; then the groups.
using ConvolutionSettings = std::array<std::int64_t, 7>;

// Calls body(an element of x, of weight, of out) for every product of the convolution.
template <class T, class Body>
void for_each_product(View x, View weight, View out, const ConvolutionSettings& settings, Body body) {
  const auto [stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w, groups] = settings;
  for (std::int64_t image = 0; image < out.shape[0] * out.shape[1]; ++image) {
    const std::int64_t n = image / out.shape[1];
    const std::int64_t k = image % out.shape[1];
    const std::int64_t first_c = k / (out.shape[1] / groups) * weight.shape[1];
    for (std::int64_t c = 0; c < weight.shape[1]; ++c) {
      for (std::int64_t r = 0; r < weight.shape[2]; ++r) {
        for (std::int64_t s = 0; s < weight.shape[3]; ++s) {
          T& tap = weight.at<T>(k, c, r, s);
          for (std::int64_t i = 0, h = r * dilation_h - pad_h; i < out.shape[2]; ++i, h += stride_h) {
            if (h < 0 || h >= x.shape[2]) continue;
            for (std::int64_t j = 0, w = s * dilation_w - pad_w; j < out.shape[3]; ++j, w += stride_w) {
              if (w >= 0 && w < x.shape[3]) body(x.at<T>(n, first_c + c, h, w), tap, out.at<T>(n, k, i, j));
            }
          }
        }
      }
    }
  }
}

template <class T>
void loops_conv2d(View x, View weight, View out, const ConvolutionSettings& settings) {
  clear_images<T>(out);
  for_each_product<T>(x, weight, out, settings, [](T input, T tap, T& sum) { sum += input * tap; });
}

template <class T>
void loops_conv2d_backward_data(View grad_out, View weight, View grad_x,
                                const ConvolutionSettings& settings) {
  clear_images<T>(grad_x);
  for_each_product<T>(grad_x, weight, grad_out, settings, [](T& sum, T tap, T grad) { sum += grad * tap; });
}

template <class T>
void loops_conv2d_backward_filter(View grad_out, View x, View grad_weight,
                                  const ConvolutionSettings& settings) {
  clear_images<T>(grad_weight);
  for_each_product<T>(x, grad_weight, grad_out, settings,
                      [](T input, T& sum, T grad) { sum += grad * input; });
}

// The window, stride and padding, each for h and then w; then 1 if an average counts the padding.
using PoolingSettings = std::array<std::int64_t, 7>;

// The inputs under the window of output [i, j].
struct PoolingWindow {
  PoolingWindow(const View& x, const PoolingSettings& settings, std::int64_t i, std::int64_t j) {
    const auto [r, s, stride_h, stride_w, pad_h, pad_w, counts_padding] = settings;
    top = std::max<std::int64_t>(i * stride_h - pad_h, 0);
    left = std::max<std::int64_t>(j * stride_w - pad_w, 0);
    bottom = std::min(i * stride_h - pad_h + r, x.shape[2]);
    right = std::min(j * stride_w - pad_w + s, x.shape[3]);
    divisor = counts_padding != 0 ? r * s : (bottom - top) * (right - left);
  }

  template <class Body>
  void for_each(Body body) const {
    for (std::int64_t h = top; h < bottom; ++h) {
      for (std::int64_t w = left; w < right; ++w) body(h, w);
    }
  }

  // The first of equals, or a NaN.
  template <class T>
  std::array<std::int64_t, 2> find_maximum(const View& x, std::int64_t n, std::int64_t c) const {
    std::array<std::int64_t, 2> best{top, left};
    for_each([&](std::int64_t h, std::int64_t w) {
      const T value = x.at<T>(n, c, h, w);
      if (value > x.at<T>(n, c, best[0], best[1]) || std::isnan(value)) best = {h, w};
    });
    return best;
  }

  std::int64_t top = 0, left = 0, bottom = 0, right = 0, divisor = 0;
};

template <class T>
void loops_max_pool2d(View x, View out, const PoolingSettings& settings) {
  for_each_pixel(out, [&](std::int64_t n, std::int64_t c, std::int64_t i, std::int64_t j) {
    const auto [h, w] = PoolingWindow(x, settings, i, j).find_maximum<T>(x, n, c);
    out.at<T>(n, c, i, j) = x.at<T>(n, c, h, w);
  });
}

template <class T>
void loops_max_pool2d_backward(View grad_out, View x, View grad_x, const PoolingSettings& settings) {
  clear_images<T>(grad_x);
  for_each_pixel(grad_out, [&](std::int64_t n, std::int64_t c, std::int64_t i, std::int64_t j) {
    const auto [h, w] = PoolingWindow(x, settings, i, j).find_maximum<T>(x, n, c);
    grad_x.at<T>(n, c, h, w) += grad_out.at<T>(n, c, i, j);
  });
}

template <class T>
void loops_avg_pool2d(View x, View out, const PoolingSettings& settings) {
  for_each_pixel(out, [&](std::int64_t n, std::int64_t c, std::int64_t i, std::int64_t j) {
    const PoolingWindow window(x, settings, i, j);
    T sum = 0;
    window.for_each([&](std::int64_t h, std::int64_t w) { sum += x.at<T>(n, c, h, w); });
    out.at<T>(n, c, i, j) = sum / static_cast<T>(window.divisor);
  });
}

template <class T>
void loops_avg_pool2d_backward(View grad_out, View grad_x, const PoolingSettings& settings) {
  clear_images<T>(grad_x);
  for_each_pixel(grad_out, [&](std::int64_t n, std::int64_t c, std::int64_t i, std::int64_t j) {
    const PoolingWindow window(grad_x, settings, i, j);
    const T share = grad_out.at<T>(n, c, i, j) / static_cast<T>(window.divisor);
    window.for_each([&](std::int64_t h, std::int64_t w) { grad_x.at<T>(n, c, h, w) += share; });
  });
}

}  // namespace ulpfuzz::api
