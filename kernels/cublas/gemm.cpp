// The classic cuBLAS entry points.
#include <cublas_v2.h>

#include "kernels/cublas/math_mode.hpp"
#include "kernels/cublas/scalar_call.hpp"

namespace ulpfuzz::api {
namespace {

enum class Entry { sgemm, dgemm, gemm_ex, strided_batched };

struct Handle {
  Handle() {
    cublasHandle_t created = nullptr;
    check(cublasCreate(&created), "cublasCreate");
    owned = {created, cublasDestroy};
  }
  std::shared_ptr<cublasContext> owned;
};

bool is_typed(Entry entry) { return entry == Entry::sgemm || entry == Entry::dgemm; }
bool sums_in_compute_type(Entry entry, const Call& call) {
  return !is_typed(entry) && call.choice("reduction") == "compute";
}

cublasHandle_t configured_handle(Entry entry, const Call& call) {
  cublasHandle_t handle = call.lane_state<Handle>().owned.get();
  // The other entry points take these choices as their compute type.
  unsigned mode = CUBLAS_DEFAULT_MATH;
  if (is_typed(entry) && call.choice("math") == "pedantic") mode = CUBLAS_PEDANTIC_MATH;
  if (is_typed(entry) && call.choice("math") == "tf32") mode = CUBLAS_TF32_TENSOR_OP_MATH;
  if (sums_in_compute_type(entry, call)) mode |= CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
  check(cublasSetMathMode(handle, static_cast<cublasMath_t>(mode)), "cublasSetMathMode");
  // Setting the stream resets the workspace, so it comes first.
  check(cublasSetStream(handle, static_cast<cudaStream_t>(call.stream())), "cublasSetStream");
  check(cublasSetWorkspace(handle, call.workspace(), static_cast<std::size_t>(call.option("workspace"))),
        "cublasSetWorkspace");
  return handle;
}

void multiply(Entry entry, const Call& call) {
  cublasHandle_t handle = configured_handle(entry, call);
  const BlasProduct product = blas_product(call);
  const cublasComputeType_t compute = compute_type(call);
  const Scalar alpha(call.attribute("alpha"), compute);
  const Scalar beta(call.attribute("beta"), compute);
  const cublasOperation_t op_a = product.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  const cublasOperation_t op_b = product.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  const auto m = static_cast<int>(product.c.rows);
  const auto n = static_cast<int>(product.c.columns);
  const auto k = static_cast<int>(product.k);
  const auto lda = static_cast<int>(product.a.leading);
  const auto ldb = static_cast<int>(product.b.leading);
  const auto ldc = static_cast<int>(product.c.leading);
  const cudaDataType_t input = cuda_type(call.dtype("a"));
  const cudaDataType_t output = cuda_type(call.dtype("c"));

  const auto typed = [&]<class T>(T, auto gemm) {
    return gemm(handle, op_a, op_b, m, n, k, static_cast<const T*>(alpha.pointer()),
                static_cast<const T*>(product.a.data), lda, static_cast<const T*>(product.b.data), ldb,
                static_cast<const T*>(beta.pointer()), static_cast<T*>(product.c.data), ldc);
  };
  switch (entry) {
    case Entry::sgemm: return check(typed(float{}, cublasSgemm), "cublasSgemm");
    case Entry::dgemm: return check(typed(double{}, cublasDgemm), "cublasDgemm");
    case Entry::gemm_ex:
      return check(cublasGemmEx(handle, op_a, op_b, m, n, k, alpha.pointer(), product.a.data, input, lda,
                                product.b.data, input, ldb, beta.pointer(), product.c.data, output, ldc,
                                compute, CUBLAS_GEMM_DEFAULT),
                   "cublasGemmEx");
    case Entry::strided_batched:
      return check(cublasGemmStridedBatchedEx(handle, op_a, op_b, m, n, k, alpha.pointer(), product.a.data,
                                              input, lda, product.a.batch_stride, product.b.data, input, ldb,
                                              product.b.batch_stride, beta.pointer(), product.c.data, output,
                                              ldc, product.c.batch_stride, static_cast<int>(product.batch),
                                              compute, CUBLAS_GEMM_DEFAULT),
                   "cublasGemmStridedBatchedEx");
  }
}

Registration register_entry(Entry entry, const std::string& variant, const std::string& summary,
                            std::vector<std::string> dtypes, std::vector<std::string> math) {
  Target target{.name = "cublas.matmul." + variant,
                .op = "matmul",
                .summary = summary,
                .device = ULPFUZZ_CUDA,
                .dtypes = std::move(dtypes),
                .layouts = kBlasLayouts,
                .options = {{"math", std::move(math)}, workspace_option()}};
  if (!is_typed(entry)) target.options.push_back(reduction_option());
  target.supports = [entry](const Call& call) {
    require(entry == Entry::strided_batched || call.dim("batch") == 1,
            "it has no batches; use cublas.matmul.strided_batched");
    require_32_bit_blas(call);
    compute_type(call);
  };
  target.prepare = [entry](const Call& call, Plan& plan) {
    call.lane_state<Handle>();
    declare_math(call, plan.contract);
    if (has_narrow_output(call) && !sums_in_compute_type(entry, call))
      plan.contract.partial_format = call.dtype("c");
    plan.workspace_bytes = call.option("workspace");
    plan.run = [entry](const Call& each) { multiply(entry, each); };
  };
  return Registration(std::move(target));
}

const std::vector<std::string> kExDtypes{"f32", "f64", "f16", "bf16", "f16,f16,f32", "bf16,bf16,f32"};
const std::vector<std::string> kExMath{"default", "pedantic", "tf32", "half"};

const LibraryVersion kVersion(cublas_version("cuBLAS"));
const Registration kTargets[] = {
    register_entry(Entry::sgemm, "sgemm", "cublasSgemm", {"f32"}, {"default", "pedantic", "tf32"}),
    register_entry(Entry::dgemm, "dgemm", "cublasDgemm", {"f64"}, {"default", "pedantic"}),
    register_entry(Entry::gemm_ex, "gemm_ex", "cublasGemmEx", kExDtypes, kExMath),
    register_entry(Entry::strided_batched, "strided_batched", "cublasGemmStridedBatchedEx", kExDtypes,
                   kExMath),
};

}  // namespace
}  // namespace ulpfuzz::api
