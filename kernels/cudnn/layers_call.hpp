#pragma once

#include <array>

#include "kernels/cudnn/handles_call.hpp"

namespace ulpfuzz::api {

// Every backward call first computes the forward result, into the workspace.

inline std::shared_ptr<cudnnTensorStruct> describe_channels(cudnnTensorDescriptor_t images,
                                                            cudnnBatchNormMode_t mode) {
  auto channels = make_owned(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
  CUDNN_CALL(cudnnDeriveBNTensorDescriptor, channels.get(), images, mode);
  return channels;
}

inline void cudnn_batch_norm(const CudnnHandle& cudnn, View x, View running_mean, View running_var,
                             View weight, View bias, View out, View save_mean, View save_invstd,
                             bool training, double momentum, double eps, TensorKind kind,
                             cudnnBatchNormMode_t mode, void* stream) {
  const auto tensor = kind.describe(x);
  const auto channels = describe_channels(tensor.get(), mode);
  if (training) {
    CUDNN_CALL(cudnnBatchNormalizationForwardTraining, cudnn.on(stream), mode, kind.scalar(1), kind.scalar(0),
               tensor.get(), x.data, tensor.get(), out.data, channels.get(), weight.data, bias.data, momentum,
               running_mean.data, running_var.data, eps, save_mean.data, save_invstd.data);
  } else {
    CUDNN_CALL(cudnnBatchNormalizationForwardInference, cudnn.on(stream), mode, kind.scalar(1),
               kind.scalar(0), tensor.get(), x.data, tensor.get(), out.data, channels.get(), weight.data,
               bias.data, running_mean.data, running_var.data, eps);
  }
}

// The workspace holds the mean, the inverse deviation and the forward result, `spacing` bytes apart.
// With no spacing, the backward call works the statistics out for itself.
inline void cudnn_batch_norm_backward(const CudnnHandle& cudnn, View grad_out, View x, View weight,
                                      View grad_x, View grad_weight, View grad_bias, double eps,
                                      TensorKind kind, cudnnBatchNormMode_t mode, void* workspace,
                                      std::int64_t spacing, void* stream) {
  const auto part = [&](int number) {
    return View{spacing > 0 ? static_cast<char*>(workspace) + number * spacing : nullptr, {}, {}};
  };
  if (spacing > 0)
    cudnn_batch_norm(cudnn, x, {}, {}, weight, weight, part(2), part(0), part(1), true, 0, eps, kind, mode,
                     stream);
  const auto tensor = kind.describe(x);
  CUDNN_CALL(cudnnBatchNormalizationBackward, cudnn.on(stream), mode, kind.scalar(1), kind.scalar(0),
             kind.scalar(1), kind.scalar(0), tensor.get(), x.data, tensor.get(), grad_out.data, tensor.get(),
             grad_x.data, describe_channels(tensor.get(), mode).get(), weight.data, grad_weight.data,
             grad_bias.data, eps, part(0).data, part(1).data);
}

// A matrix's columns are channels. Its rows are samples, or if it is column-major, the pixels of one sample.
inline View as_images(const View& matrix) {
  if (matrix.strides[1] == 1) return {matrix.data, {matrix.shape[0], matrix.shape[1], 1, 1}, {}};
  return {matrix.data, {1, matrix.shape[1], matrix.shape[0], 1}, {}};
}

inline cudnnSoftmaxMode_t softmax_mode(const View& matrix) {
  return matrix.strides[1] == 1 ? CUDNN_SOFTMAX_MODE_INSTANCE : CUDNN_SOFTMAX_MODE_CHANNEL;
}

inline void cudnn_softmax(const CudnnHandle& cudnn, View x, View out, TensorKind kind,
                          cudnnSoftmaxAlgorithm_t algorithm, void* stream) {
  const auto tensor = kind.describe(as_images(x));
  CUDNN_CALL(cudnnSoftmaxForward, cudnn.on(stream), algorithm, softmax_mode(x), kind.scalar(1), tensor.get(),
             x.data, kind.scalar(0), tensor.get(), out.data);
}

inline void cudnn_softmax_backward(const CudnnHandle& cudnn, View grad_out, View x, View grad_x,
                                   TensorKind kind, cudnnSoftmaxAlgorithm_t algorithm, void* workspace,
                                   void* stream) {
  cudnn_softmax(cudnn, x, {workspace, {}, {}}, kind, algorithm, stream);
  const auto tensor = kind.describe(as_images(x));
  CUDNN_CALL(cudnnSoftmaxBackward, cudnn.on(stream), algorithm, softmax_mode(x), kind.scalar(1), tensor.get(),
             workspace, tensor.get(), grad_out.data, kind.scalar(0), tensor.get(), grad_x.data);
}

inline std::shared_ptr<cudnnActivationStruct> describe_activation(cudnnActivationMode_t mode) {
  auto activation = make_owned(cudnnCreateActivationDescriptor, cudnnDestroyActivationDescriptor);
  CUDNN_CALL(cudnnSetActivationDescriptor, activation.get(), mode, CUDNN_PROPAGATE_NAN, 0);
  return activation;
}

inline void cudnn_activation(const CudnnHandle& cudnn, View x, View out, TensorKind kind,
                             cudnnActivationMode_t mode, void* stream) {
  const auto tensor = kind.describe(as_images(x));
  CUDNN_CALL(cudnnActivationForward, cudnn.on(stream), describe_activation(mode).get(), kind.scalar(1),
             tensor.get(), x.data, kind.scalar(0), tensor.get(), out.data);
}

inline void cudnn_activation_backward(const CudnnHandle& cudnn, View grad_out, View x, View grad_x,
                                      TensorKind kind, cudnnActivationMode_t mode, void* workspace,
                                      void* stream) {
  cudnn_activation(cudnn, x, {workspace, {}, {}}, kind, mode, stream);
  const auto tensor = kind.describe(as_images(x));
  CUDNN_CALL(cudnnActivationBackward, cudnn.on(stream), describe_activation(mode).get(), kind.scalar(1),
             tensor.get(), workspace, tensor.get(), grad_out.data, tensor.get(), x.data, kind.scalar(0),
             tensor.get(), grad_x.data);
}

// The window, stride and padding, each for h and then w.
using PoolingShape = std::array<int, 6>;

inline std::shared_ptr<cudnnPoolingStruct> describe_pooling(cudnnPoolingMode_t mode,
                                                            const PoolingShape& shape) {
  const auto [r, s, stride_h, stride_w, pad_h, pad_w] = shape;
  auto pooling = make_owned(cudnnCreatePoolingDescriptor, cudnnDestroyPoolingDescriptor);
  CUDNN_CALL(cudnnSetPooling2dDescriptor, pooling.get(), mode, CUDNN_PROPAGATE_NAN, r, s, pad_h, pad_w,
             stride_h, stride_w);
  return pooling;
}

inline void cudnn_pool(const CudnnHandle& cudnn, View x, View out, TensorKind kind, cudnnPoolingMode_t mode,
                       const PoolingShape& shape, void* stream) {
  CUDNN_CALL(cudnnPoolingForward, cudnn.on(stream), describe_pooling(mode, shape).get(), kind.scalar(1),
             kind.describe(x).get(), x.data, kind.scalar(0), kind.describe(out).get(), out.data);
}

// An average has no x, and needs no forward result.
inline void cudnn_pool_backward(const CudnnHandle& cudnn, View grad_out, View x, View grad_x, TensorKind kind,
                                cudnnPoolingMode_t mode, const PoolingShape& shape, void* workspace,
                                void* stream) {
  const bool is_max = x.data != nullptr;
  View out = grad_out;
  out.data = is_max ? workspace : nullptr;
  if (is_max) cudnn_pool(cudnn, x, out, kind, mode, shape, stream);
  const auto inputs = kind.describe(grad_x);
  const auto outputs = kind.describe(grad_out);
  CUDNN_CALL(cudnnPoolingBackward, cudnn.on(stream), describe_pooling(mode, shape).get(), kind.scalar(1),
             is_max ? outputs.get() : nullptr, out.data, outputs.get(), grad_out.data,
             is_max ? inputs.get() : nullptr, x.data, kind.scalar(0), inputs.get(), grad_x.data);
}

}  // namespace ulpfuzz::api
