#pragma once

#include <cublasLt.h>
#include <cuda_fp16.h>

namespace ulpfuzz::api {

// alpha or beta, in the type that a compute type takes it in.
union Scalar {
  double f64;
  float f32;
  __half f16;
};

inline Scalar scalar_for(cublasComputeType_t compute, double value) {
  if (compute == CUBLAS_COMPUTE_16F) return {.f16 = __double2half(value)};
  if (compute == CUBLAS_COMPUTE_64F || compute == CUBLAS_COMPUTE_64F_PEDANTIC) return {.f64 = value};
  return {.f32 = static_cast<float>(value)};
}

}  // namespace ulpfuzz::api
