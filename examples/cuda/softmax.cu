// A softmax that reads four floats at a time, with a bug that the usual tests miss.
//
//   ulpfuzz fuzz softmax.cu --time 10s
//   ulpfuzz fuzz softmax.cu --time 10s --compiler-flags=-DFIXED
#include <cmath>
#include <cstdint>
#include <ulpfuzz/kernel.hpp>

constexpr int kThreads = 128;

template <class Combine>
__device__ float reduce_block(float value, Combine combine) {
  __shared__ float of_warps[kThreads / 32];
  for (int distance = 16; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(0xffffffff, value, distance));
  __syncthreads();  // the call before may still be reading
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
  __syncthreads();
  value = of_warps[0];
  for (int warp = 1; warp < kThreads / 32; ++warp) value = combine(value, of_warps[warp]);
  return value;
}

// One block for each row.
__global__ void softmax(const float* x, float* out, std::int64_t cols) {
  x += blockIdx.x * cols;
  out += blockIdx.x * cols;

  // A row that begins on a multiple of 16 bytes is read as vectors.
  const std::int64_t vectors = reinterpret_cast<std::uintptr_t>(x) % sizeof(float4) == 0 ? cols / 4 : 0;
  float largest = -INFINITY;
  for (std::int64_t i = threadIdx.x; i < vectors; i += kThreads) {
    const float4 four = reinterpret_cast<const float4*>(x)[i];
    largest = fmaxf(largest, fmaxf(fmaxf(four.x, four.y), fmaxf(four.z, four.w)));
  }
#ifdef FIXED
  const std::int64_t rest = 4 * vectors;
#else
  // The bug: the up to three values after the last vector are left out of the maximum. Softmax is the same
  // whatever is subtracted, so nothing shows until one of them is so far above the others that expf
  // overflows.
  const std::int64_t rest = vectors > 0 ? cols : 0;
#endif
  for (std::int64_t i = rest + threadIdx.x; i < cols; i += kThreads) largest = fmaxf(largest, x[i]);
  largest = reduce_block(largest, [](float a, float b) { return fmaxf(a, b); });

  float sum = 0;
  for (std::int64_t i = threadIdx.x; i < cols; i += kThreads) sum += expf(x[i] - largest);
  sum = reduce_block(sum, [](float a, float b) { return a + b; });
  for (std::int64_t i = threadIdx.x; i < cols; i += kThreads) out[i] = expf(x[i] - largest) / sum;
}

// All that ulpfuzz needs.
void launch(const ulpfuzz::api::KernelCall& call) {
  softmax<<<call.dim("rows"), kThreads>>>(call.data<float>("x"), call.data<float>("out"), call.dim("cols"));
}

const ulpfuzz::api::Kernel kSoftmax({.op = "softmax", .dtypes = {"f32"}, .launch = launch});
