#pragma once

#include <cublasLt.h>

#include <cstdint>
#include <vector>

namespace ulpfuzz::api {

#define LT_TRY(call) \
  if (const cublasStatus_t status = (call)) return status

struct LtMatrix {  // column-major, as it is stored
  cudaDataType_t type;
  std::int64_t rows, columns, leading, batch_stride;
};

inline cublasStatus_t lt_layout(cublasLtMatrixLayout_t layout, LtMatrix m, std::int32_t batch) {
  LT_TRY(cublasLtMatrixLayoutInit(layout, m.type, m.rows, m.columns, m.leading));
  if (batch == 1) return CUBLAS_STATUS_SUCCESS;
  const auto set = cublasLtMatrixLayoutSetAttribute;
  LT_TRY(set(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch, sizeof batch));
  return set(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &m.batch_stride, sizeof m.batch_stride);
}

// The scales of A and B, and what follows their product.
struct LtScaling {
  int a_mode, b_mode;  // each a cublasLtMatmulMatrixScale_t, which only cuBLAS 12.8 and later have
  const void *a, *b, *bias;
  cublasLtEpilogue_t epilogue;
  cudaDataType_t bias_type;
};

inline cublasStatus_t lt_scaling(cublasLtMatmulDesc_t desc, const LtScaling& scaling) {
  const auto set = [desc](cublasLtMatmulDescAttributes_t field, auto value) {
    return cublasLtMatmulDescSetAttribute(desc, field, static_cast<const void*>(&value),
                                          sizeof(decltype(value)));
  };
  if (scaling.a != nullptr) LT_TRY(set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, scaling.a));
  if (scaling.b != nullptr) LT_TRY(set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, scaling.b));
#if CUBLAS_VER_MAJOR * 100 + CUBLAS_VER_MINOR >= 1208
  if (scaling.a_mode != 0) LT_TRY(set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, scaling.a_mode));
  if (scaling.b_mode != 0) LT_TRY(set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, scaling.b_mode));
#else
  if (scaling.a_mode != 0 || scaling.b_mode != 0) return CUBLAS_STATUS_NOT_SUPPORTED;
#endif
  if (scaling.bias != nullptr) {
    LT_TRY(set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, scaling.bias));
    LT_TRY(set(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, scaling.bias_type));
  }
  return set(CUBLASLT_MATMUL_DESC_EPILOGUE, scaling.epilogue);
}

template <class Scale>
cublasStatus_t lt_matmul(cublasLtHandle_t lt, cublasComputeType_t compute, cudaDataType_t scale, Scale alpha,
                         Scale beta, cublasOperation_t op_a, cublasOperation_t op_b, std::int8_t fast_accum,
                         int batch, void* a, void* b, void* c, void* d, void* workspace,
                         std::size_t workspace_bytes, void* stream, const std::vector<LtMatrix>& m, int id,
                         const std::vector<std::pair<cublasLtMatmulAlgoConfigAttributes_t, int>>& config,
                         const LtScaling& scaling) {
  cublasLtMatmulDescOpaque_t desc{};
  LT_TRY(cublasLtMatmulDescInit(&desc, compute, scale));
  LT_TRY(cublasLtMatmulDescSetAttribute(&desc, CUBLASLT_MATMUL_DESC_TRANSA, &op_a, sizeof op_a));
  LT_TRY(cublasLtMatmulDescSetAttribute(&desc, CUBLASLT_MATMUL_DESC_TRANSB, &op_b, sizeof op_b));
  LT_TRY(cublasLtMatmulDescSetAttribute(&desc, CUBLASLT_MATMUL_DESC_FAST_ACCUM, &fast_accum, 1));
  LT_TRY(lt_scaling(&desc, scaling));
  cublasLtMatrixLayoutOpaque_t layouts[4]{};  // of A, B, C and D
  for (int i = 0; i < 4; ++i) LT_TRY(lt_layout(&layouts[i], m[i], batch));
  cublasLtMatmulAlgo_t algo{};
  LT_TRY(cublasLtMatmulAlgoInit(lt, compute, scale, m[0].type, m[1].type, m[2].type, m[3].type, id, &algo));
  for (const auto& [field, value] : config)  // the two shapes are 16 bits wide
    LT_TRY(cublasLtMatmulAlgoConfigSetAttribute(&algo, field, &value,
                                                field > CUBLASLT_ALGO_CONFIG_STAGES_ID ? 2 : 4));
  return cublasLtMatmul(lt, &desc, &alpha, a, &layouts[0], b, &layouts[1], &beta, c, &layouts[2], d,
                        &layouts[3], &algo, workspace, workspace_bytes, static_cast<cudaStream_t>(stream));
}

}  // namespace ulpfuzz::api
