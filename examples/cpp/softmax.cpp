// The CPU twin of ../cuda/softmax.cu, with the same bug.
//
//   ulpfuzz fuzz softmax.cpp --time 10s
//   ulpfuzz fuzz softmax.cpp --time 10s --compiler-flags=-DFIXED
#include <cmath>
#include <cstdint>
#include <ulpfuzz/kernel.hpp>

void softmax_row(const float* x, float* out, std::int64_t cols) {
  // Four maxima side by side, as a vector register would hold them.
  const std::int64_t vectors = cols / 4;
  float four[4] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
  for (std::int64_t i = 0; i < 4 * vectors; ++i) four[i % 4] = std::fmax(four[i % 4], x[i]);
  float largest = std::fmax(std::fmax(four[0], four[1]), std::fmax(four[2], four[3]));
#ifdef FIXED
  const std::int64_t rest = 4 * vectors;
#else
  // The bug: the up to three values after the last vector are left out of the maximum. Softmax is the same
  // whatever is subtracted, so nothing shows until one of them is so far above the others that exp overflows.
  const std::int64_t rest = vectors > 0 ? cols : 0;
#endif
  for (std::int64_t i = rest; i < cols; ++i) largest = std::fmax(largest, x[i]);

  double sum = 0;
  for (std::int64_t i = 0; i < cols; ++i) sum += out[i] = std::exp(x[i] - largest);
  for (std::int64_t i = 0; i < cols; ++i) out[i] /= static_cast<float>(sum);
}

// All that ulpfuzz needs.
void launch(const ulpfuzz::api::KernelCall& call) {
  const std::int64_t rows = call.dim("rows");
  const std::int64_t cols = call.dim("cols");
  const float* x = call.data<float>("x");
  float* out = call.data<float>("out");
  for (std::int64_t row = 0; row < rows; ++row) softmax_row(x + row * cols, out + row * cols, cols);
}

const ulpfuzz::api::Kernel kSoftmax({.op = "softmax", .dtypes = {"f32"}, .launch = launch});
