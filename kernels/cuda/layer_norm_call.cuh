#pragma once

#include "kernels/cuda/held_rows_call.cuh"
#include "kernels/cuda/reductions_call.cuh"

namespace ulpfuzz::api {

struct RowScale {
  template <Variance kMethod, class Share, class Input>
  __device__ static RowScale of(Share& row, const Input& x, Index cols, float eps) {
    const Moments<float> moments = moments_of<kMethod>(row, x, cols);
    return {moments.mean, 1 / sqrtf(moments.squares / float(cols) + eps)};
  }
  __device__ float normalized(float value) const { return (value - mean) * invstd; }

  float mean, invstd;
};

// With Variance::about_zero, it is RMS norm.
template <class T, Variance kMethod>
struct LayerNormProgram {
  template <class Share>
  __device__ void operator()(Share& row) const {
    const auto& inputs = row.hold(x);
    const RowScale scale = RowScale::of<kMethod>(row, inputs, x.shape[1], eps);
    const auto value = [&](float input, float factor, float shift) {
      return fmaf(scale.normalized(input), weight.data != nullptr ? factor : 1, shift);
    };
    row.write(row.of(out), value, row.of(inputs), row.whole(weight), row.whole(bias));
  }
  View x, weight, bias, out;
  float eps;
};

template <class T, Variance kMethod>
void cuda_layer_norm(View x, View weight, View bias, View out, float eps, void* workspace, void* stream) {
  run_rows_again<T>(LayerNormProgram<T, kMethod>{x, weight, bias, out, eps}, x, reductions_of(kMethod),
                    workspace, stream);
}

template <class T>
void cuda_rms_norm(View x, View weight, View out, float eps, void* workspace, void* stream) {
  cuda_layer_norm<T, Variance::about_zero>(x, weight, {}, out, eps, workspace, stream);
}

// The sums of a gradient, and of its products with the normalised input.
struct GradientSums {
  __device__ void merge(const GradientSums& other) {
    level += other.level;
    slope += other.slope;
  }

  float level = 0, slope = 0;
};

template <class T, Variance kMethod>
struct LayerNormBackwardProgram {
  __device__ void operator()(Row<T>& row) const {
    const RowScale scale = RowScale::of<kMethod>(row, x, x.shape[1], eps);
    const auto weighted = [&](float grad, float factor) {
      return weight.data != nullptr ? grad * factor : grad;
    };
    const auto term = [&](float grad, float input, float factor) {
      return GradientSums{weighted(grad, factor), weighted(grad, factor) * scale.normalized(input)};
    };
    const auto sums = row.template reduce<GradientSums>(term, row.of(grad_out), row.of(x), row.whole(weight));
    const float level = kMethod == Variance::about_zero ? 0 : sums.level / float(x.shape[1]);
    const float slope = sums.slope / float(x.shape[1]);
    const auto value = [&](float grad, float input, float factor) {
      return (weighted(grad, factor) - level - scale.normalized(input) * slope) * scale.invstd;
    };
    row.write(row.of(grad_x), value, row.of(grad_out), row.of(x), row.whole(weight));
    if (row.leads()) scales[row.number()] = scale;
  }
  View grad_out, x, weight, grad_x;
  float eps;
  RowScale* scales;
};

// Columns are summed without atomics: first over bands of rows, and then over the bands. A block takes 32
// columns, and its warps take turns down them.
struct Bands {
  static constexpr int kWarps = kBlockThreads / 32;

  explicit Bands(const View& x)
      : height(kWarps * (static_cast<Index>(std::sqrt(static_cast<double>(x.shape[0]))) / 2 + 1)),
        count(blocks_for(x.shape[0], height)),
        scales_bytes(blocks_for(x.shape[0] * sizeof(RowScale), 256) * 256),
        sums_bytes(blocks_for(count * x.shape[1] * sizeof(GradientSums), 256) * 256) {}

  Index depth() const { return height / kWarps + blocks_for(count, kWarps) + 2 * kWarps; }

  Index height, count, scales_bytes, sums_bytes;
};

// Calls store(band, column, the sum of term(row, column) over the band).
template <class Term, class Store>
__device__ void sum_columns(Index rows, Index cols, Index height, Index bands, Term term, Store store) {
  __shared__ float2 of_warp[Bands::kWarps][32];
  const int warp = static_cast<int>(threadIdx.x) / 32;
  const int lane = static_cast<int>(threadIdx.x) % 32;
  const Index across = blocks_for(cols, 32);
  for (Index tile = blockIdx.x; tile < across * bands; tile += gridDim.x) {
    const Index band = tile / across;
    const Index j = tile % across * 32 + lane;
    const Index last = j < cols ? min(rows, (band + 1) * height) : 0;
    GradientSums sums;
#pragma unroll 4
    for (Index i = band * height + warp; i < last; i += Bands::kWarps) sums.merge(term(i, j));
    __syncthreads();
    of_warp[warp][lane] = {sums.level, sums.slope};
    __syncthreads();
    if (warp > 0 || j >= cols) continue;
    for (int other = 1; other < Bands::kWarps; ++other)
      sums.merge({of_warp[other][lane].x, of_warp[other][lane].y});
    store(band, j, sums);
  }
}

template <class T>
__global__ void sum_bands(View grad_out, View x, const RowScale* scales, Bands bands, GradientSums* of_band) {
  const auto term = [&](Index i, Index j) {
    const auto grad = float(grad_out.at<T>(i, j));
    return GradientSums{grad, grad * scales[i].normalized(float(x.at<T>(i, j)))};
  };
  sum_columns(x.shape[0], x.shape[1], bands.height, bands.count, term,
              [&](Index band, Index j, GradientSums sums) { of_band[band * x.shape[1] + j] = sums; });
}

template <class T>
__global__ void sum_over_bands(const GradientSums* of_band, Index bands, View grad_weight, View grad_bias) {
  const Index cols = grad_weight.shape[0];
  const auto store = [&](Index /*band*/, Index j, GradientSums sums) {
    grad_weight.at<T>(j) = T(sums.slope);
    if (grad_bias.data != nullptr) grad_bias.at<T>(j) = T(sums.level);
  };
  sum_columns(bands, cols, bands, 1, [&](Index band, Index j) { return of_band[band * cols + j]; }, store);
}

template <class T, Variance kMethod = Variance::two_pass>
void cuda_layer_norm_backward(View grad_out, View x, View weight, View grad_x, View grad_weight,
                              View grad_bias, float eps, void* workspace, void* stream) {
  const Bands bands(x);
  auto* scales = static_cast<RowScale*>(workspace);
  char* rest = static_cast<char*>(workspace) + bands.scales_bytes;
  auto* of_band = reinterpret_cast<GradientSums*>(rest);
  run_rows<T>(LayerNormBackwardProgram<T, kMethod>{grad_out, x, weight, grad_x, eps, scales}, split_of<T>(x),
              reductions_of(kMethod) + 1, Result::per_element, rest + bands.sums_bytes, stream);
  const Index across = blocks_for(x.shape[1], 32);
  launch(sum_bands<T>, {across * bands.count}, stream, grad_out, x, scales, bands, of_band);
  launch(sum_over_bands<T>, {across}, stream, of_band, bands.count, grad_weight, grad_bias);
}

template <class T>
void cuda_rms_norm_backward(View grad_out, View x, View weight, View grad_x, View grad_weight, float eps,
                            void* workspace, void* stream) {
  cuda_layer_norm_backward<T, Variance::about_zero>(grad_out, x, weight, grad_x, grad_weight, {}, eps,
                                                    workspace, stream);
}

}  // namespace ulpfuzz::api
