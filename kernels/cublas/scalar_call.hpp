#pragma once

#include <cublasLt.h>
#include <cuda_fp16.h>

namespace ulpfuzz::api {

// alpha or beta, in the type that a compute type takes it in.
class Scalar {
 public:
  Scalar(double value, cublasComputeType_t compute)
      : type(compute == CUBLAS_COMPUTE_16F                                             ? CUDA_R_16F
             : compute == CUBLAS_COMPUTE_64F || compute == CUBLAS_COMPUTE_64F_PEDANTIC ? CUDA_R_64F
                                                                                       : CUDA_R_32F),
        f64_(value),
        f32_(static_cast<float>(value)),
        f16_(__double2half(value)) {}

  const void* pointer() const {
    if (type == CUDA_R_16F) return &f16_;
    return type == CUDA_R_64F ? static_cast<const void*>(&f64_) : &f32_;
  }

  cudaDataType_t type;

 private:
  double f64_;
  float f32_;
  __half f16_;
};

}  // namespace ulpfuzz::api
