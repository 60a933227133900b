#pragma once

#include <array>

#include "kernels/cudnn/handles_call.hpp"

namespace ulpfuzz::api {

// The stride, padding and dilation, each for h and then w; then the groups.
using ConvolutionSettings = std::array<std::int64_t, 7>;

// In every pass, x, w and y are the forward pass's input, filter and output, or their gradients.
struct LegacyConvolution {
  LegacyConvolution(const View& x_view, const View& w_view, const View& y_view, TensorKind kind,
                    const ConvolutionSettings& settings, cudnnDataType_t compute, cudnnMathType_t math)
      : x(kind.describe(x_view)), y(kind.describe(y_view)) {
    const auto size = [&](int axis) { return static_cast<int>(w_view.shape[axis]); };
    const auto setting = [&](std::size_t number) { return static_cast<int>(settings.at(number)); };
    CUDNN_CALL(cudnnSetFilter4dDescriptor, w.get(), kind.type, kind.format, size(0), size(1), size(2),
               size(3));
    CUDNN_CALL(cudnnSetConvolution2dDescriptor, convolution.get(), setting(2), setting(3), setting(0),
               setting(1), setting(4), setting(5), CUDNN_CROSS_CORRELATION, compute);
    CUDNN_CALL(cudnnSetConvolutionGroupCount, convolution.get(), setting(6));
    CUDNN_CALL(cudnnSetConvolutionMathType, convolution.get(), math);
  }

  std::shared_ptr<cudnnTensorStruct> x, y;
  std::shared_ptr<cudnnFilterStruct> w =
      make_owned(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor);
  std::shared_ptr<cudnnConvolutionStruct> convolution =
      make_owned(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor);
};

// The algorithm's type says which pass it is.
template <class Algorithm>
void cudnn_convolve(const CudnnHandle& cudnn, View x, View w, View y, TensorKind kind,
                    const ConvolutionSettings& settings, cudnnDataType_t compute, cudnnMathType_t math,
                    Algorithm algorithm, void* workspace, std::size_t bytes, void* stream) {
  const LegacyConvolution of(x, w, y, kind, settings, compute, math);
  if constexpr (std::is_same_v<Algorithm, cudnnConvolutionFwdAlgo_t>) {
    CUDNN_CALL(cudnnConvolutionForward, cudnn.on(stream), kind.scalar(1), of.x.get(), x.data, of.w.get(),
               w.data, of.convolution.get(), algorithm, workspace, bytes, kind.scalar(0), of.y.get(), y.data);
  } else if constexpr (std::is_same_v<Algorithm, cudnnConvolutionBwdDataAlgo_t>) {
    CUDNN_CALL(cudnnConvolutionBackwardData, cudnn.on(stream), kind.scalar(1), of.w.get(), w.data, of.y.get(),
               y.data, of.convolution.get(), algorithm, workspace, bytes, kind.scalar(0), of.x.get(), x.data);
  } else {
    CUDNN_CALL(cudnnConvolutionBackwardFilter, cudnn.on(stream), kind.scalar(1), of.x.get(), x.data,
               of.y.get(), y.data, of.convolution.get(), algorithm, workspace, bytes, kind.scalar(0),
               of.w.get(), w.data);
  }
}

}  // namespace ulpfuzz::api
