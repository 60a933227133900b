#pragma once

#include <cublas_v2.h>
#include <cuda_bf16.h>

#include <array>
#include <memory>

#include "kernels/common/blas_matrix.hpp"
#include "kernels/cublas/cublas_status.hpp"
#include "kernels/cublas/scalar_call.hpp"

namespace ulpfuzz::api {

struct BlasHandle {
  BlasHandle() {
    cublasHandle_t created = nullptr;
    CUBLAS_CALL(cublasCreate, &created);
    owned = {created, cublasDestroy};
  }

  cublasHandle_t configured(int math, cublasPointerMode_t scalars, void* workspace, std::int64_t bytes,
                            void* stream) const {
    CUBLAS_CALL(cublasSetMathMode, owned.get(), static_cast<cublasMath_t>(math));
    CUBLAS_CALL(cublasSetPointerMode, owned.get(), scalars);
    // Setting the stream resets the workspace, so it comes first.
    CUBLAS_CALL(cublasSetStream, owned.get(), static_cast<cudaStream_t>(stream));
    CUBLAS_CALL(cublasSetWorkspace, owned.get(), workspace, static_cast<std::size_t>(bytes));
    return owned.get();
  }

  std::shared_ptr<cublasContext> owned;
};

inline int as_int(std::int64_t size) { return static_cast<int>(size); }
inline cublasOperation_t operation_of(const BlasMatrix& matrix) {
  return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

// The cudaDataType of the inputs and of the output, the cublasComputeType, and the cublasMath mode.
using GemmTypes = std::array<int, 4>;

template <class T, auto kGemm>
void typed_gemm(const BlasHandle& handle, View a, View b, View c, double alpha, double beta,
                const GemmTypes& types, void* workspace, std::int64_t bytes, void* stream) {
  const BlasProduct p(a, b, c);
  const T scales[] = {static_cast<T>(alpha), static_cast<T>(beta)};
  check(
      kGemm(handle.configured(types[3], CUBLAS_POINTER_MODE_HOST, workspace, bytes, stream),
            operation_of(p.a), operation_of(p.b), as_int(p.c.rows), as_int(p.c.columns), as_int(p.k),
            &scales[0], static_cast<const T*>(p.a.data), as_int(p.a.leading), static_cast<const T*>(p.b.data),
            as_int(p.b.leading), &scales[1], static_cast<T*>(p.c.data), as_int(p.c.leading)),
      sizeof(T) == sizeof(float) ? "cublasSgemm" : "cublasDgemm");
}

inline void gemm_ex(const BlasHandle& handle, View a, View b, View c, double alpha, double beta,
                    const GemmTypes& types, void* workspace, std::int64_t bytes, void* stream) {
  const BlasProduct p(a, b, c);
  const auto input = static_cast<cudaDataType_t>(types[0]);
  const auto compute = static_cast<cublasComputeType_t>(types[2]);
  const Scalar scales[] = {scalar_for(compute, alpha), scalar_for(compute, beta)};
  CUBLAS_CALL(cublasGemmEx, handle.configured(types[3], CUBLAS_POINTER_MODE_HOST, workspace, bytes, stream),
              operation_of(p.a), operation_of(p.b), as_int(p.c.rows), as_int(p.c.columns), as_int(p.k),
              &scales[0], p.a.data, input, as_int(p.a.leading), p.b.data, input, as_int(p.b.leading),
              &scales[1], p.c.data, static_cast<cudaDataType_t>(types[1]), as_int(p.c.leading), compute,
              CUBLAS_GEMM_DEFAULT);
}

inline void strided_batched_gemm(const BlasHandle& handle, View a, View b, View c, double alpha, double beta,
                                 const GemmTypes& types, void* workspace, std::int64_t bytes, void* stream) {
  const BlasProduct p(a, b, c);
  const auto input = static_cast<cudaDataType_t>(types[0]);
  const auto compute = static_cast<cublasComputeType_t>(types[2]);
  const Scalar scales[] = {scalar_for(compute, alpha), scalar_for(compute, beta)};
  CUBLAS_CALL(cublasGemmStridedBatchedEx,
              handle.configured(types[3], CUBLAS_POINTER_MODE_HOST, workspace, bytes, stream),
              operation_of(p.a), operation_of(p.b), as_int(p.c.rows), as_int(p.c.columns), as_int(p.k),
              &scales[0], p.a.data, input, as_int(p.a.leading), p.a.batch_stride, p.b.data, input,
              as_int(p.b.leading), p.b.batch_stride, &scales[1], p.c.data,
              static_cast<cudaDataType_t>(types[1]), as_int(p.c.leading), p.c.batch_stride, as_int(p.batch),
              compute, CUBLAS_GEMM_DEFAULT);
}

// BLAS wants a positive increment even for a vector of one element.
inline int increment(const View& view, int axis) {
  return as_int(std::max<std::int64_t>(view.strides[axis], 1));
}

// A call for each column of b.
template <class T, auto kGemv>
void gemv_columns(const BlasHandle& handle, View a, View b, View c, double alpha, double beta,
                  void* workspace, std::int64_t bytes, void* stream) {
  cublasHandle_t blas =
      handle.configured(CUBLAS_DEFAULT_MATH, CUBLAS_POINTER_MODE_HOST, workspace, bytes, stream);
  const BlasMatrix matrix = blas_matrix(a);
  const T scales[] = {static_cast<T>(alpha), static_cast<T>(beta)};
  for (std::int64_t j = 0; j < c.shape[2]; ++j) {
    check(kGemv(blas, operation_of(matrix), as_int(matrix.rows), as_int(matrix.columns), &scales[0],
                &a.at<T>(0), as_int(matrix.leading), &b.at<T>(0, 0, j), increment(b, 1), &scales[1],
                &c.at<T>(0, 0, j), increment(c, 1)),
          "gemv");
  }
}

template <class T, class Scale, auto kGemv>
void batched_gemv_columns(const BlasHandle& handle, View a, View b, View c, double alpha, double beta,
                          void* workspace, std::int64_t bytes, void* stream) {
  cublasHandle_t blas = handle.configured(CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION,
                                          CUBLAS_POINTER_MODE_HOST, workspace, bytes, stream);
  const BlasMatrix matrix = blas_matrix(a);
  const Scale scales[] = {static_cast<Scale>(alpha), static_cast<Scale>(beta)};
  for (std::int64_t j = 0; j < c.shape[2]; ++j) {
    check(
        kGemv(blas, operation_of(matrix), as_int(matrix.rows), as_int(matrix.columns), &scales[0],
              &a.at<T>(0), as_int(matrix.leading), matrix.batch_stride, &b.at<T>(0, 0, j), increment(b, 1),
              b.strides[0], &scales[1], &c.at<T>(0, 0, j), increment(c, 1), c.strides[0], as_int(c.shape[0])),
        "gemvStridedBatched");
  }
}

// Level 1 takes a call for each row. 16-bit values need the Ex forms, which compute in f32.
template <class T>
constexpr cudaDataType_t kHalfType = std::is_same_v<T, __half> ? CUDA_R_16F : CUDA_R_16BF;

template <class T>
void blas_dot(const BlasHandle& handle, View x, View y, View out, void* workspace, std::int64_t bytes,
              void* stream) {
  cublasHandle_t blas =
      handle.configured(CUBLAS_DEFAULT_MATH, CUBLAS_POINTER_MODE_DEVICE, workspace, bytes, stream);
  const int n = as_int(x.shape[1]);
  for (std::int64_t i = 0; i < x.shape[0]; ++i) {
    if constexpr (std::is_same_v<T, float>) {
      CUBLAS_CALL(cublasSdot, blas, n, &x.at<T>(i), increment(x, 1), &y.at<T>(i), increment(y, 1),
                  &out.at<T>(i));
    } else if constexpr (std::is_same_v<T, double>) {
      CUBLAS_CALL(cublasDdot, blas, n, &x.at<T>(i), increment(x, 1), &y.at<T>(i), increment(y, 1),
                  &out.at<T>(i));
    } else {
      CUBLAS_CALL(cublasDotEx, blas, n, &x.at<T>(i), kHalfType<T>, increment(x, 1), &y.at<T>(i), kHalfType<T>,
                  increment(y, 1), &out.at<T>(i), kHalfType<T>, CUDA_R_32F);
    }
  }
}

template <class T>
void blas_norm(const BlasHandle& handle, View x, View out, int p, void* workspace, std::int64_t bytes,
               void* stream) {
  cublasHandle_t blas =
      handle.configured(CUBLAS_DEFAULT_MATH, CUBLAS_POINTER_MODE_DEVICE, workspace, bytes, stream);
  const int n = as_int(x.shape[1]);
  for (std::int64_t i = 0; i < x.shape[0]; ++i) {
    if constexpr (std::is_same_v<T, float>) {
      check((p == 1 ? cublasSasum : cublasSnrm2)(blas, n, &x.at<T>(i), increment(x, 1), &out.at<T>(i)),
            p == 1 ? "cublasSasum" : "cublasSnrm2");
    } else if constexpr (std::is_same_v<T, double>) {
      check((p == 1 ? cublasDasum : cublasDnrm2)(blas, n, &x.at<T>(i), increment(x, 1), &out.at<T>(i)),
            p == 1 ? "cublasDasum" : "cublasDnrm2");
    } else {
      CUBLAS_CALL(cublasNrm2Ex, blas, n, &x.at<T>(i), kHalfType<T>, increment(x, 1), &out.at<T>(i),
                  kHalfType<T>, CUDA_R_32F);
    }
  }
}

template <class T>
void blas_axpy(const BlasHandle& handle, View param, View grad, double lr, void* workspace,
               std::int64_t bytes, void* stream) {
  cublasHandle_t blas =
      handle.configured(CUBLAS_DEFAULT_MATH, CUBLAS_POINTER_MODE_HOST, workspace, bytes, stream);
  const int n = as_int(param.shape[1]);
  const auto alpha = static_cast<std::conditional_t<std::is_same_v<T, double>, double, float>>(-lr);
  for (std::int64_t i = 0; i < param.shape[0]; ++i) {
    if constexpr (std::is_same_v<T, float>) {
      CUBLAS_CALL(cublasSaxpy, blas, n, &alpha, &grad.at<T>(i), increment(grad, 1), &param.at<T>(i),
                  increment(param, 1));
    } else if constexpr (std::is_same_v<T, double>) {
      CUBLAS_CALL(cublasDaxpy, blas, n, &alpha, &grad.at<T>(i), increment(grad, 1), &param.at<T>(i),
                  increment(param, 1));
    } else {
      CUBLAS_CALL(cublasAxpyEx, blas, n, &alpha, CUDA_R_32F, &grad.at<T>(i), kHalfType<T>, increment(grad, 1),
                  &param.at<T>(i), kHalfType<T>, increment(param, 1), CUDA_R_32F);
    }
  }
}

}  // namespace ulpfuzz::api
