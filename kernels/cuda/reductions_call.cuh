#pragma once

#include "kernels/common/scalar_math_call.hpp"
#include "kernels/cuda/rows_call.cuh"

namespace ulpfuzz::api {

template <class R>
struct Largest {
  __device__ void merge(const Largest& other) { value = larger(value, other.value); }

  R value = -INFINITY;
};

// Welford's update within a pack, and Chan's to merge.
template <class R>
struct Moments {
  template <int kSize>
  __device__ static Moments of(const R (&terms)[kSize], int count) {
    // The product is 0, or NaN if the term is not finite.
    Moments moments{terms[0], terms[0] * 0, R(count)};
#pragma unroll
    for (int e = 1; e < kSize; ++e) {
      if (e >= count) break;
      const R step = terms[e] - moments.mean;
      moments.mean += step * (R(1) / R(e + 1));
      moments.squares += step * (terms[e] - moments.mean);
    }
    return moments;
  }
  __device__ void merge(const Moments& other) {
    if (other.count == 0) return;
    if (count == 0) {
      *this = other;
      return;
    }
    const R step = other.mean - mean;
    const R shift = step * (other.count / (count + other.count));
    mean += shift;
    squares += other.squares + step * shift * count;
    count += other.count;
  }

  R mean = 0, squares = 0, count = 0;  // squares: of the deviations from the mean
};

enum class Variance { two_pass, welford, about_zero };

constexpr int reductions_of(Variance method) { return method == Variance::two_pass ? 2 : 1; }

template <Variance kMethod, class Share, class Input, class R = typename Share::Real>
__device__ Moments<R> moments_of(Share& row, const Input& x, Index cols) {
  if constexpr (kMethod == Variance::welford) {
    return row.template reduce<Moments<R>>(Itself(), row.of(x));
  } else {
    R mean = 0;
    if constexpr (kMethod == Variance::two_pass) mean = row.sum(Itself(), row.of(x)) / R(cols);
    return {mean, row.sum([mean](R value) { return (value - mean) * (value - mean); }, row.of(x))};
  }
}

template <class T>
struct SumProgram {
  __device__ void operator()(Row<T>& row) const {
    const Wide<T> sum = row.sum(Itself(), row.of(x));
    if (row.leads()) out.at<T>(row.number()) = T(sum / Wide<T>(divisor));
  }
  View x, out;
  Index divisor;
};

template <class T>
void cuda_sum(View x, View out, void* workspace, void* stream) {
  run_rows<T>(SumProgram<T>{x, out, 1}, split_of<T>(x, Walk::once), 1, Result::per_row, workspace, stream);
}

template <class T>
void cuda_mean(View x, View out, void* workspace, void* stream) {
  run_rows<T>(SumProgram<T>{x, out, x.shape[1]}, split_of<T>(x, Walk::once), 1, Result::per_row, workspace,
              stream);
}

template <class T>
struct AtomicSumProgram {
  __device__ void operator()(Row<T>& row) const {
    const Wide<T> sum = row.template reduce_part<Total<Wide<T>>>(Itself(), row.of(x)).value;
    if (row.leads_part()) atomicAdd(&totals[row.number()], sum);
  }
  View x;
  Wide<T>* totals;
};

template <class T>
__global__ void store_totals(const Wide<T>* totals, View out) {
  for (Index i = first_thread_item(); i < out.shape[0]; i += grid_threads()) out.at<T>(i) = T(totals[i]);
}

template <class T>
void cuda_atomic_sum(View x, View out, void* workspace, void* stream) {
  if (x.shape[0] == 0) return;
  auto* totals = static_cast<Wide<T>*>(workspace);
  check_cuda(cudaMemsetAsync(totals, 0, x.shape[0] * sizeof *totals, static_cast<cudaStream_t>(stream)));
  run_rows<T>(AtomicSumProgram<T>{x, totals}, split_of<T>(x, Walk::in_short_parts), 0, Result::per_element,
              nullptr, stream);
  launch(store_totals<T>, thread_for_each(x.shape[0]), stream, totals, out);
}

template <class T>
struct MaxProgram {
  __device__ void operator()(Row<T>& row) const {
    const Wide<T> largest = row.template reduce<Largest<Wide<T>>>(Itself(), row.of(x)).value;
    if (row.leads()) out.at<T>(row.number()) = T(largest);
  }
  View x, out;
};

template <class T>
void cuda_max(View x, View out, void* workspace, void* stream) {
  run_rows<T>(MaxProgram<T>{x, out}, split_of<T>(x, Walk::once), 1, Result::per_row, workspace, stream);
}

template <class T>
struct DotProgram {
  __device__ void operator()(Row<T>& row) const {
    const Wide<T> sum = row.sum([](Wide<T> a, Wide<T> b) { return a * b; }, row.of(x), row.of(y));
    if (row.leads()) out.at<T>(row.number()) = T(sum);
  }
  View x, y, out;
};

template <class T>
void cuda_dot(View x, View y, View out, void* workspace, void* stream) {
  run_rows<T>(DotProgram<T>{x, y, out}, split_of<T>(x, Walk::once), 1, Result::per_row, workspace, stream);
}

template <class T>
struct NormProgram {
  __device__ void operator()(Row<T>& row) const {
    const Wide<T> sum =
        row.sum([this](Wide<T> value) { return p == 1 ? fabs(value) : value * value; }, row.of(x));
    if (row.leads()) out.at<T>(row.number()) = T(p == 1 ? sum : sqrt(sum));
  }
  View x, out;
  int p;
};

template <class T>
void cuda_norm(View x, View out, int p, void* workspace, void* stream) {
  run_rows<T>(NormProgram<T>{x, out, p}, split_of<T>(x, Walk::once), 1, Result::per_row, workspace, stream);
}

template <class T, Variance kMethod>
struct VarianceProgram {
  __device__ void operator()(Row<T>& row) const {
    const Wide<T> variance =
        moments_of<kMethod>(row, x, x.shape[1]).squares / Wide<T>(x.shape[1] - correction);
    if (row.leads()) out.at<T>(row.number()) = T(takes_root ? sqrt(variance) : variance);
  }
  View x, out;
  Index correction;
  bool takes_root;
};

template <class T, Variance kMethod, bool kTakesRoot>
void cuda_var(View x, View out, Index correction, void* workspace, void* stream) {
  run_rows<T>(VarianceProgram<T, kMethod>{x, out, correction, kTakesRoot}, split_of<T>(x),
              reductions_of(kMethod), Result::per_row, workspace, stream);
}

template <class T>
struct CumsumProgram {
  __device__ void operator()(Row<T>& row) const {
    const Wide<T> carry = row.template reduce<Total<Wide<T>>, true>(Itself(), row.of(x)).value;
    row.scan(row.of(out), row.of(x), carry);
  }
  View x, out;
};

template <class T>
void cuda_cumsum(View x, View out, void* workspace, void* stream) {
  run_rows<T>(CumsumProgram<T>{x, out}, split_of<T>(x), 1, Result::per_element, workspace, stream);
}

}  // namespace ulpfuzz::api
