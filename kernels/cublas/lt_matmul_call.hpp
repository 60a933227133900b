#pragma once

#include <array>
#include <cstring>
#include <memory>

#include "kernels/common/blas_matrix.hpp"
#include "kernels/cublas/cublas_status.hpp"
#include "kernels/cublas/scalar_call.hpp"

namespace ulpfuzz::api {

struct LtHandle {
  LtHandle() {
    cublasLtHandle_t created = nullptr;
    check(cublasLtCreate(&created), "cublasLtCreate");
    owned = {created, cublasLtDestroy};
  }
  std::shared_ptr<cublasLtContext> owned;
};

// The cudaDataType of a, b and c, then the cublasComputeType, then 1 for fp8's fast accumulation.
using LtTypes = std::array<int, 5>;

// A cublasLtMatmulAlgo_t, which may be stored and used again with the same cuBLAS version.
using LtAlgorithm = std::array<std::uint64_t, 8>;

struct LtProblem {
  LtProblem(const View& left, const View& right, const View& result, const LtTypes& types)
      : product(left, right, result),
        compute(static_cast<cublasComputeType_t>(types[3])),
        fp8_output(types[2] == CUDA_R_8F_E4M3 || types[2] == CUDA_R_8F_E5M2) {
    describe(a, product.a, types[product.c.transposed ? 1 : 0]);
    describe(b, product.b, types[product.c.transposed ? 0 : 1]);
    describe(c, product.c,
             fp8_output ? CUDA_R_16BF : types[2]);  // an fp8 D needs a wider C, which is not read
    describe(d, product.c, types[2]);
    check(cublasLtMatmulDescInit(&operation, compute, Scalar(0, compute).type), "cublasLtMatmulDescInit");
    set(CUBLASLT_MATMUL_DESC_TRANSA, product.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, product.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, static_cast<std::int8_t>(types[4]));
  }

  void describe(cublasLtMatrixLayoutOpaque_t& layout, const BlasMatrix& matrix, int type) const {
    check(cublasLtMatrixLayoutInit(&layout, static_cast<cudaDataType_t>(type), matrix.rows, matrix.columns,
                                   matrix.leading),
          "cublasLtMatrixLayoutInit");
    if (product.batch == 1) return;
    const auto set_field = [&](cublasLtMatrixLayoutAttribute_t field, auto value) {
      check(cublasLtMatrixLayoutSetAttribute(&layout, field, &value, sizeof value),
            "cublasLtMatrixLayoutSetAttribute");
    };
    set_field(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(product.batch));
    set_field(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
  }

  template <class Value>
  void set(cublasLtMatmulDescAttributes_t field, Value value) {
    check(cublasLtMatmulDescSetAttribute(&operation, field, &value, sizeof value),
          "cublasLtMatmulDescSetAttribute");
  }

  BlasProduct product;
  cublasComputeType_t compute;
  bool fp8_output;
  cublasLtMatmulDescOpaque_t operation{};
  cublasLtMatrixLayoutOpaque_t a{}, b{}, c{}, d{};
};

inline void lt_matmul(const LtHandle& handle, View a, View b, View c, double alpha, double beta,
                      const LtTypes& types, const LtAlgorithm& algorithm, void* workspace,
                      std::int64_t workspace_bytes, void* stream) {
  LtProblem lt(a, b, c, types);
  cublasLtMatmulAlgo_t algo;
  std::memcpy(&algo, algorithm.data(), sizeof algo);
  check(cublasLtMatmul(handle.owned.get(), &lt.operation, Scalar(alpha, lt.compute).pointer(),
                       lt.product.a.data, &lt.a, lt.product.b.data, &lt.b, Scalar(beta, lt.compute).pointer(),
                       lt.fp8_output ? nullptr : c.data, &lt.c, c.data, &lt.d, &algo, workspace,
                       workspace_bytes, static_cast<cudaStream_t>(stream)),
        "cublasLtMatmul");
}

}  // namespace ulpfuzz::api
