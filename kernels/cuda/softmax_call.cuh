#pragma once

#include "kernels/common/cross_entropy_call.hpp"
#include "kernels/cuda/held_rows_call.cuh"
#include "kernels/cuda/reductions_call.cuh"

namespace ulpfuzz::api {

// exp(x - largest), where x may be a masked logit and `largest` may be one too.
__device__ inline float shifted_exp(float x, float largest) {
  return expf(x - (largest == -INFINITY ? 0 : largest));
}

// The online softmax: a sum of exponentials that is rescaled whenever the maximum grows.
struct Exponentials {
  template <int kSize>
  __device__ static Exponentials of(const float (&terms)[kSize], int count) {
    Exponentials result{state_of<Largest<float>>(terms, count).value};
#pragma unroll
    for (int e = 0; e < kSize; ++e) {
      if (e < count) result.sum += shifted_exp(terms[e], result.largest);
    }
    return result;
  }
  __device__ void merge(const Exponentials& other) {
    const bool is_ahead = largest > other.largest;
    const float top = larger(largest, other.largest);
    const float scale = shifted_exp(is_ahead ? other.largest : largest, top);
    sum = fmaf(is_ahead ? other.sum : sum, scale, is_ahead ? sum : other.sum);
    largest = top;
  }

  float largest = -INFINITY, sum = 0;
};

enum class Passes { three, online };

constexpr int reductions_of(Passes passes) { return passes == Passes::three ? 2 : 1; }

struct Logits {
  template <Passes kPasses = Passes::online, class Share, class Input>
  __device__ static Logits of(Share& row, const Input& x) {
    Exponentials all;
    if constexpr (kPasses == Passes::online) {
      all = row.template reduce<Exponentials>(Itself(), row.of(x));
    } else {
      all.largest = row.template reduce<Largest<float>>(Itself(), row.of(x)).value;
      all.sum = row.sum([&](float value) { return expf(value - all.largest); }, row.of(x));
    }
    return {all.largest, 1 / all.sum, logf(all.sum)};
  }
  __device__ float probability(float value) const { return expf(value - largest) * inverse_sum; }
  __device__ float log_probability(float value) const { return (value - largest) - log_sum; }

  float largest, inverse_sum, log_sum;
};

template <class T, Passes kPasses>
struct SoftmaxProgram {
  template <class Share>
  __device__ void operator()(Share& row) const {
    const auto& inputs = row.hold(x);
    const Logits logits = Logits::of<kPasses>(row, inputs);
    row.write(row.of(out), [&](float value) { return logits.probability(value); }, row.of(inputs));
  }
  View x, out;
};

template <class T, Passes kPasses>
void cuda_softmax(View x, View out, void* workspace, void* stream) {
  run_rows_again<T>(SoftmaxProgram<T, kPasses>{x, out}, x, reductions_of(kPasses), workspace, stream);
}

template <class T>
struct LogSoftmaxProgram {
  __device__ void operator()(Row<T>& row) const {
    const Logits logits = Logits::of(row, x);
    if (result == Result::per_element) {
      row.write(row.of(out), [&](float value) { return logits.log_probability(value); }, row.of(x));
    } else if (row.leads()) {
      out.at<T>(row.number()) = T(isinf(logits.largest) ? logits.largest : logits.largest + logits.log_sum);
    }
  }
  View x, out;
  Result result;  // per_row for logsumexp
};

template <class T, Result kResult>
void cuda_log_softmax(View x, View out, void* workspace, void* stream) {
  run_rows<T>(LogSoftmaxProgram<T>{x, out, kResult}, split_of<T>(x), 1, kResult, workspace, stream);
}

enum class Forward { softmax, log_softmax };

template <class T>
struct SoftmaxBackwardProgram {
  __device__ void operator()(Row<T>& row) const {
    const Logits logits = Logits::of(row, x);
    const bool is_log = forward == Forward::log_softmax;
    const float sum =
        row.sum([&](float grad, float value) { return is_log ? grad : grad * logits.probability(value); },
                row.of(grad_out), row.of(x));
    const auto gradient = [&](float grad, float value) {
      const float p = logits.probability(value);
      return is_log ? grad - p * sum : p * (grad - sum);
    };
    row.write(row.of(grad_x), gradient, row.of(grad_out), row.of(x));
  }
  View grad_out, x, grad_x;
  Forward forward;
};

template <class T, Forward kForward>
void cuda_softmax_backward(View grad_out, View x, View grad_x, void* workspace, void* stream) {
  run_rows<T>(SoftmaxBackwardProgram<T>{grad_out, x, grad_x, kForward}, split_of<T>(x), 2,
              Result::per_element, workspace, stream);
}

// Cross-entropy's workspace: the number of rows that count, each row's loss, and then the reductions' parts.
struct LossWorkspace {
  static Index bytes_before_parts(Index rows) { return 256 + blocks_for(rows, 64) * 256; }

  LossWorkspace(void* workspace, Index rows)
      : kept(static_cast<unsigned long long*>(workspace)),
        losses{static_cast<char*>(workspace) + 256, {1, rows}, {0, 1}},
        parts(static_cast<char*>(workspace) + bytes_before_parts(rows)) {}

  unsigned long long* kept;
  View losses;
  void* parts;
};

static __global__ void count_kept_rows(View target, Index ignore_index, unsigned long long* kept) {
  for (Index first = Index{blockIdx.x} * kBlockThreads; first < target.shape[0]; first += grid_threads()) {
    const Index i = first + threadIdx.x;
    const int count = __syncthreads_count(i < target.shape[0] && target.at<Index>(i) != ignore_index);
    if (threadIdx.x == 0) atomicAdd(kept, count);
  }
}

// What a mean divides by, on the device; null for any other reduction.
inline const unsigned long long* count_for_mean(const View& target, int reduction, Index ignore_index,
                                                const LossWorkspace& scratch, void* stream) {
  if (reduction != kMeanLoss) return nullptr;
  check_cuda(cudaMemsetAsync(scratch.kept, 0, sizeof *scratch.kept, static_cast<cudaStream_t>(stream)));
  launch(count_kept_rows, thread_for_each(target.shape[0]), stream, target, ignore_index, scratch.kept);
  return scratch.kept;
}

template <class T>
struct LossProgram {
  __device__ void operator()(Row<T>& row) const {
    const Logits logits = Logits::of(row, x);
    const auto surprise = [&](float value) { return -logits.log_probability(value); };
    const float of_all = smoothing.is_on ? row.sum(surprise, row.of(x)) : 0;
    if (!row.leads()) return;
    const Index i = row.number();
    const Index label = target.at<Index>(i);
    float loss = label == ignore_index ? 0 : NAN;
    if (label != ignore_index && label >= 0 && label < x.shape[1])
      loss = smoothing.loss(surprise(float(x.at<T>(i, label))), of_all);
    if (losses != nullptr) {
      losses[i] = loss;
    } else {
      out.at<T>(i) = T(loss);
    }
  }
  View x, target, out;
  float* losses;  // null if they are the result
  Smoothing<float> smoothing;
  Index ignore_index;
};

template <class T>
struct TotalLossProgram {
  __device__ void operator()(Row<float>& row) const {
    const float sum = row.sum(Itself(), row.of(losses));
    if (row.leads()) out.at<T>(0) = T(kept != nullptr ? sum / float(*kept) : sum);
  }
  View losses, out;
  const unsigned long long* kept;
};

template <class T>
void cuda_cross_entropy(View x, View target, View out, int reduction, double label_smoothing,
                        Index ignore_index, void* workspace, void* stream) {
  const LossWorkspace scratch(workspace, x.shape[0]);
  const Smoothing<float> smoothing(label_smoothing, x.shape[1]);
  auto* losses = reduction == kEachLoss ? nullptr : static_cast<float*>(scratch.losses.data);
  run_rows<T>(LossProgram<T>{x, target, out, losses, smoothing, ignore_index}, split_of<T>(x),
              smoothing.is_on ? 2 : 1, Result::per_row, scratch.parts, stream);
  if (reduction == kEachLoss) return;
  const auto* kept = count_for_mean(target, reduction, ignore_index, scratch, stream);
  run_rows<float>(TotalLossProgram<T>{scratch.losses, out, kept}, split_of<float>(scratch.losses), 1,
                  Result::per_row, scratch.parts, stream);
}

// Without a target, it is logsumexp's backward pass.
template <class T>
struct LossBackwardProgram {
  __device__ void operator()(Row<T>& row) const {
    const Logits logits = Logits::of(row, x);
    const Index label = target.data != nullptr ? target.at<Index>(row.number()) : -1;
    const bool is_ignored = target.data != nullptr && label == ignore_index;
    const float scale = float(grad_out.at<T>(row.number())) / (kept != nullptr ? float(*kept) : 1);
    const Line<T> result = row.of(grad_x);
    const auto write = [&](Index j, int count, const Pack<T>* packs) {
      Pack<T> pack = packs[0];
#pragma unroll
      for (int e = 0; e < Pack<T>::kSize; ++e)
        pack.at[e] = T(
            is_ignored ? 0 : scale * smoothing.slope(logits.probability(float(pack.at[e])), j + e == label));
      result.write(j, count, pack);
    };
    row.for_each_pack(write, row.of(x));
  }
  View grad_out, x, target, grad_x;
  const unsigned long long* kept;
  Smoothing<float> smoothing;
  Index ignore_index;
};

template <class T>
void cuda_cross_entropy_backward(View grad_out, View x, View target, View grad_x, int reduction,
                                 double label_smoothing, Index ignore_index, void* workspace, void* stream) {
  const LossWorkspace scratch(workspace, x.shape[0]);
  if (reduction != kEachLoss) grad_out.strides[0] = 0;
  const auto* kept = count_for_mean(target, reduction, ignore_index, scratch, stream);
  run_rows<T>(
      LossBackwardProgram<T>{grad_out, x, target, grad_x, kept, {label_smoothing, x.shape[1]}, ignore_index},
      split_of<T>(x), 1, Result::per_element, scratch.parts, stream);
}

template <class T>
void cuda_logsumexp_backward(View grad_out, View x, View grad_x, void* workspace, void* stream) {
  run_rows<T>(LossBackwardProgram<T>{grad_out, x, {}, grad_x, nullptr, {0, 1}, 0}, split_of<T>(x), 1,
              Result::per_element, workspace, stream);
}

}  // namespace ulpfuzz::api
