#pragma once

#include "kernels/common/group_norm_call.hpp"
#include "kernels/cuda/launch_call.cuh"

namespace ulpfuzz::api {

// A block as a team. Each thread adds its terms in one chain, which is accurate enough only in f64.
struct WholeBlock {
  using Real = double;

  template <class Visit>
  __device__ static void for_each(Index count, Visit visit) {
    for (Index i = threadIdx.x; i < count; i += kBlockThreads) visit(i);
  }

  template <class Term>
  __device__ static double sum(Index count, Term term) {
    __shared__ double of_warp[kBlockThreads / 32];
    double part = 0;
    for (Index i = threadIdx.x; i < count; i += kBlockThreads) part += term(i);
    for (int step = 16; step > 0; step /= 2) part += __shfl_xor_sync(0xffffffff, part, step);
    __syncthreads();  // the previous sum has been read
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = part;
    __syncthreads();
    double total = 0;
    for (int warp = 0; warp < kBlockThreads / 32; ++warp) total += of_warp[warp];
    return total;
  }
};

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    normalize_groups(Index count, View x, View weight, View bias, View out, Index groups, double eps) {
  for (Index number = blockIdx.x; number < count; number += gridDim.x)
    NormGroup<T, WholeBlock>(x, groups, number, eps).forward(weight, bias, out);
}

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    group_gradients(Index count, View grad_out, View x, View weight, View grad_x, Index groups, double eps,
                    GroupScale<double>* scales) {
  for (Index number = blockIdx.x; number < count; number += gridDim.x) {
    const NormGroup<T, WholeBlock> group(x, groups, number, eps);
    group.backward(grad_out, weight, grad_x);
    if (threadIdx.x == 0) scales[number] = group.scale;
  }
}

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    channel_gradients(View grad_out, View x, View grad_weight, View grad_bias, Index groups,
                      const GroupScale<double>* scales) {
  for (Index c = blockIdx.x; c < x.shape[1]; c += gridDim.x)
    sum_channel<T, WholeBlock>(grad_out, x, grad_weight, grad_bias, groups, scales, c);
}

template <class T>
void cuda_group_norm(View x, View weight, View bias, View out, Index groups, double eps, void* stream) {
  const Index count = group_count(x, groups);
  launch(normalize_groups<T>, {count}, stream, count, x, weight, bias, out, groups, eps);
}

template <class T>
void cuda_group_norm_backward(View grad_out, View x, View weight, View grad_x, View grad_weight,
                              View grad_bias, Index groups, double eps, void* workspace, void* stream) {
  const Index count = group_count(x, groups);
  auto* scales = static_cast<GroupScale<double>*>(workspace);
  launch(group_gradients<T>, {count}, stream, count, grad_out, x, weight, grad_x, groups, eps, scales);
  launch(channel_gradients<T>, {x.shape[1]}, stream, grad_out, x, grad_weight, grad_bias, groups, scales);
}

}  // namespace ulpfuzz::api
