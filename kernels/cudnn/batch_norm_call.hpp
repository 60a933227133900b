#pragma once

#include <memory>

#include "kernels/cudnn/cudnn_status.hpp"

namespace ulpfuzz::api {

struct CudnnHandle {
  CudnnHandle() {
    cudnnHandle_t created = nullptr;
    check(cudnnCreate(&created), "cudnnCreate");
    owned = {created, cudnnDestroy};
  }
  std::shared_ptr<cudnnContext> owned;
};

inline std::shared_ptr<cudnnTensorStruct> make_descriptor() {
  cudnnTensorDescriptor_t created = nullptr;
  check(cudnnCreateTensorDescriptor(&created), "cudnnCreateTensorDescriptor");
  return {created, cudnnDestroyTensorDescriptor};
}

// `type` is a cudnnDataType_t, `format` a cudnnTensorFormat_t and `mode` a cudnnBatchNormMode_t.
inline void cudnn_batch_norm(const CudnnHandle& cudnn, View x, View running_mean, View running_var,
                             View weight, View bias, View out, View save_mean, View save_invstd,
                             bool training, double momentum, double eps, int type, int format, int mode,
                             void* stream) {
  cudnnHandle_t handle = cudnn.owned.get();
  const auto norm_mode = static_cast<cudnnBatchNormMode_t>(mode);
  const auto size = [&](int axis) { return static_cast<int>(x.shape[axis]); };
  const auto tensor = make_descriptor();
  const auto channels = make_descriptor();
  check(cudnnSetStream(handle, static_cast<cudaStream_t>(stream)), "cudnnSetStream");
  check(cudnnSetTensor4dDescriptor(tensor.get(), static_cast<cudnnTensorFormat_t>(format),
                                   static_cast<cudnnDataType_t>(type), size(0), size(1), size(2), size(3)),
        "cudnnSetTensor4dDescriptor");
  check(cudnnDeriveBNTensorDescriptor(channels.get(), tensor.get(), norm_mode),
        "cudnnDeriveBNTensorDescriptor");

  const double wide[] = {1, 0};
  const float narrow[] = {1, 0};
  const void* one = type == CUDNN_DATA_DOUBLE ? static_cast<const void*>(&wide[0]) : &narrow[0];
  const void* zero = type == CUDNN_DATA_DOUBLE ? static_cast<const void*>(&wide[1]) : &narrow[1];
  if (training) {
    check(cudnnBatchNormalizationForwardTraining(handle, norm_mode, one, zero, tensor.get(), x.data,
                                                 tensor.get(), out.data, channels.get(), weight.data,
                                                 bias.data, momentum, running_mean.data, running_var.data,
                                                 eps, save_mean.data, save_invstd.data),
          "cudnnBatchNormalizationForwardTraining");
  } else {
    check(cudnnBatchNormalizationForwardInference(handle, norm_mode, one, zero, tensor.get(), x.data,
                                                  tensor.get(), out.data, channels.get(), weight.data,
                                                  bias.data, running_mean.data, running_var.data, eps),
          "cudnnBatchNormalizationForwardInference");
  }
}

}  // namespace ulpfuzz::api
