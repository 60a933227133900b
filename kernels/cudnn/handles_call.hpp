#pragma once

#include <memory>

#include "kernels/cudnn/cudnn_status.hpp"

namespace ulpfuzz::api {

template <class Object>
std::shared_ptr<Object> make_owned(cudnnStatus_t (*create)(Object**), cudnnStatus_t (*destroy)(Object*)) {
  Object* created = nullptr;
  check(create(&created), "creating a cuDNN object");
  return {created, destroy};
}

struct CudnnHandle {
  cudnnHandle_t on(void* stream) const {
    CUDNN_CALL(cudnnSetStream, owned.get(), static_cast<cudaStream_t>(stream));
    return owned.get();
  }
  std::shared_ptr<cudnnContext> owned = make_owned(cudnnCreate, cudnnDestroy);
};

// The dtype and layout that all of a call's images have. They are packed.
struct TensorKind {
  cudnnDataType_t type;
  cudnnTensorFormat_t format;

  std::shared_ptr<cudnnTensorStruct> describe(const View& images) const {
    const auto size = [&](int axis) { return static_cast<int>(images.shape[axis]); };
    auto tensor = make_owned(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
    CUDNN_CALL(cudnnSetTensor4dDescriptor, tensor.get(), format, type, size(0), size(1), size(2), size(3));
    return tensor;
  }

  // For alpha and beta.
  const void* scalar(int zero_or_one) const {
    static const double kWide[] = {0, 1};
    static const float kNarrow[] = {0, 1};
    return type == CUDNN_DATA_DOUBLE ? static_cast<const void*>(&kWide[zero_or_one]) : &kNarrow[zero_or_one];
  }
};

}  // namespace ulpfuzz::api
