// Kernels with the habits of real ones, and mistakes in hooking them up.
#include <cmath>
#include <thread>
#include <vector>

#include "ulpfuzz/kernel.hpp"

namespace {

using ulpfuzz::api::Index;
using ulpfuzz::api::Kernel;
using ulpfuzz::api::KernelCall;

void rms_norm_with_a_static_buffer(const KernelCall& call) {
  static std::vector<double> row;
  const Index cols = call.dim("cols");
  const auto* x = call.data<const float>("x");
  auto* out = call.data<float>("out");
  const Index count = call.elements("x");
  for (Index start = 0; start < count; start += cols) {
    row.assign(x + start, x + start + cols);
    if (start == 0) std::this_thread::yield();  // another lane would now get in
    double squares = 0;
    for (const double value : row) squares += value * value;
    const double root = std::sqrt(squares / static_cast<double>(cols) + 0.25);
    for (Index j = 0; j < cols; ++j) out[start + j] = static_cast<float>(row[j] / root);
  }
}

void matmul_of_two_matrices(const KernelCall& call) {
  const Index n = call.dim("n");
  const Index k = call.dim("k");
  const auto* a = call.data<float>("a");
  const auto* b = call.data<float>("b");
  auto* c = call.data<float>("c");
  const Index count = call.dim("m") * n;
  for (Index at = 0; at < count; ++at) {
    double sum = 0;
    for (Index i = 0; i < k; ++i) sum += static_cast<double>(a[at / n * k + i]) * b[i * n + at % n];
    c[at] = static_cast<float>(sum);
  }
}

void relu_of_at_most_four_tiles(const KernelCall& call) {
  const auto* x = call.data<float>("x");
  auto* out = call.data<float>("out");
  const Index cols = call.dim("cols");
  const Index count = call.elements("x");
  for (Index at = 0; at < count; ++at) out[at] = at % cols >= 4096 ? -1 : x[at] < 0 ? 0 : x[at];
}

const Kernel kKernels[] = {
    Kernel({.name = "sound.rms_norm",
            .op = "rms_norm",
            .attributes = {"eps=0.25"},
            .without = {"weight"},
            .launch = rms_norm_with_a_static_buffer}),
    Kernel({.name = "sound.matmul", .op = "matmul", .launch = matmul_of_two_matrices}),
    Kernel({.name = "faulty.tiles",
            .op = "relu",
            .limits = {{.dim = "cols", .multiple_of = 1024}},
            .launch = relu_of_at_most_four_tiles}),
    Kernel({.name = "misused.dtype", .op = "relu", .dtypes = {"f64"}, .launch = relu_of_at_most_four_tiles}),
    Kernel({.name = "misused.dim", .op = "relu", .launch = matmul_of_two_matrices}),
    Kernel({.name = "misused.weight", .op = "rms_norm", .launch = rms_norm_with_a_static_buffer}),
    Kernel({.name = "misused.mask",
            .op = "scaled_dot_product_attention",
            .launch = [](const KernelCall& call) { call.data<void>("attn_mask"); }})};

}  // namespace
