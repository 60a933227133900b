// The planted kernels for the GPU: those that both devices share, and those that they cannot.
#pragma once

#include "kernels/items/cuda_items_call.cuh"
#include "kernels/planted/elementwise_call.hpp"
#include "kernels/planted/matmul_call.hpp"
#include "kernels/planted/normalization_call.hpp"
#include "kernels/planted/softmax_call.hpp"

namespace ulpfuzz::api {

inline void scale_c(View a, View b, View c, float beta, void* stream) {
  for_each_item(outputs_of(c), stream,
                [=] __device__(Index item) { Output(a, b, c, item).store(0, 0, beta); });
}

__global__ void add_rows(View a, View b, View c, float alpha) {
  const Index row = Index{blockIdx.y} * blockDim.y + threadIdx.y;
  const Index n = c.shape[2];
  if (row >= c.shape[1]) return;
  for (Index item = first_thread_item(); item < c.shape[0] * n; item += grid_threads()) {
    const Output at(a, b, c, (item / n * c.shape[1] + row) * n + item % n);
    at.out += alpha * at.sum(0, at.terms);
  }
}

inline void row_limit_matmul(View a, View b, View c, float alpha, float beta, void* stream) {
  if (outputs_of(c) == 0) return;
  scale_c(a, b, c, beta, stream);
  // The mistake: the blocks of 32 rows are capped at the grid limit, and nothing loops over the rest.
  const dim3 grid(static_cast<unsigned>(std::min<Index>(blocks_for(c.shape[0] * c.shape[2], 8), 65535)),
                  static_cast<unsigned>(std::min<Index>(blocks_for(c.shape[1], 32), 65535)));
  add_rows<<<grid, dim3(8, 32), 0, static_cast<cudaStream_t>(stream)>>>(a, b, c, alpha);
  check_cuda(cudaGetLastError());
}

inline void unordered_matmul(View a, View b, View c, float alpha, float beta, void* stream) {
  const Index outputs = outputs_of(c);
  scale_c(a, b, c, beta, stream);
  for_each_item(outputs * 8, stream, [=] __device__(Index item) {
    const Output at(a, b, c, item % outputs);
    const Index part = item / outputs;
    // The mistake: eight parts are added in the order in which they arrive.
    atomicAdd(&at.out, alpha * at.sum(part * at.terms / 8, (part + 1) * at.terms / 8));
  });
}

__global__ void sum_without_barrier(View x, View out) {
  __shared__ volatile float of_warp[kBlockThreads / 32];
  for (Index i = blockIdx.x; i < x.shape[0]; i += gridDim.x) {
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = 0;
    __syncthreads();
    float sum = 0;
    for (Index j = threadIdx.x; j < x.shape[1]; j += kBlockThreads) sum += x.at<float>(i, j);
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0U, sum, step);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = sum;
    // The mistake: no barrier here. The first warp has the most to do, so it is seldom early.
    if (threadIdx.x == 0) {
      for (int warp = 1; warp < kBlockThreads / 32; ++warp) sum += of_warp[warp];
      out.at<float>(i) = sum;
    }
    __syncthreads();
  }
}

inline void missing_barrier_sum(View x, View out, void* stream) {
  launch(sum_without_barrier, {x.shape[0]}, stream, x, out);
}

inline void assumes_alignment_relu(View x, View out, void* stream) {
  const Index vectors = elements_of(x) / 4;
  for_each_item(vectors, stream, [=] __device__(Index i) {
    // The mistake: this load faults unless x is aligned to 16 bytes.
    const float4 four = __ldg(&flat<float4>(x, i));
    const float values[] = {four.x, four.y, four.z, four.w};
    for (int j = 0; j < 4; ++j) flat(out, 4 * i + j) = rectified(values[j]);
  });
  for_each_item(elements_of(x) % 4, stream, [=] __device__(Index i) {
    flat(out, 4 * vectors + i) = rectified(flat(x, 4 * vectors + i));
  });
}

inline void illegal_address_relu(View x, View out, void* stream) {
  const Index lone = has_lone_tail(x) ? elements_of(x) - 1 : -1;
  for_each_item(elements_of(x), stream, [=] __device__(Index i) {
    // The mistake: a wild store. It is so far off that the fault does not depend on what lies near.
    flat(out, i == lone ? i - (Index{1} << 44) : i) = rectified(flat(x, i));
  });
}

inline void endless_relu(View x, View out, void* stream) {
  const Index lone = has_lone_tail(x) ? elements_of(x) - 1 : -1;
  for_each_item(elements_of(x), stream, [=] __device__(Index i) {
    flat(out, i) = rectified(flat(x, i));
    // The mistake: it waits for a signal that a tile of one element never sends.
    while (i == lone && clock64() != -1) __nanosleep(1000);
  });
}

}  // namespace ulpfuzz::api
