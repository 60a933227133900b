// cublasLtMatmul, with any of the algorithms that its heuristic offers.
#include <bit>

#include "kernels/cublas/lt_matmul_call.hpp"
#include "kernels/cublas/math_mode.hpp"

namespace ulpfuzz::api {
namespace {

constexpr int kMostResults = 16;
constexpr Index kFp8Alignment = 16;

constexpr const char* kText =
#include "kernels/common/blas_matrix.hpp.text"
#include "kernels/cublas/cublas_status.hpp.text"
#include "kernels/cublas/scalar_call.hpp.text"
// Last, as it uses the others.
#include "kernels/cublas/lt_matmul_call.hpp.text"
    ;

LtTypes types_of(const Call& call) {
  return {cuda_type(call.dtype("a")), cuda_type(call.dtype("b")), cuda_type(call.dtype("c")),
          compute_type(call), call.choice("fast_accum") == "on" && is_fp8(call.dtype("a")) ? 1 : 0};
}

// The heuristic refuses all else too, but asking it costs far more.
void supports(const Call& call) {
  require_32_bit_blas(call);
  compute_type(call);
  const BlasProduct product = blas_product(call);
  require(product.batch > 0 && product.c.rows > 0 && product.c.columns > 0 && product.k > 0,
          "it takes no empty matrices");
  if (!is_fp8(call.dtype("a"))) return;
  require(call.compute_capability() >= 89, "fp8 needs compute capability 8.9 or later");
  require(call.compute_capability() >= 100 || (product.a.transposed && !product.b.transposed),
          "fp8 needs a to be row-major and b column-major");
  require(!is_fp8(call.dtype("c")) || call.attribute("beta") == 0, "an fp8 output needs beta = 0");
  for (const char* operand : {"a", "b", "c"}) {
    require(call.tensor(operand).alignment >= kFp8Alignment, "fp8 needs pointers aligned to 16 bytes");
  }
  for (const BlasMatrix& input : {product.a, product.b}) {
    require(input.leading % kFp8Alignment == 0 && input.rows % kFp8Alignment == 0,
            "fp8 needs k and the leading dimensions to be multiples of 16");
  }
}

cublasLtMatmulAlgo_t choose_algorithm(const Call& call) {
  LtProblem lt(call.view("a"), call.view("b"), call.view("c"), types_of(call));
  cublasLtMatmulPreferenceOpaque_t preference{};
  check(cublasLtMatmulPreferenceInit(&preference), "cublasLtMatmulPreferenceInit");
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t field, auto value) {
    check(cublasLtMatmulPreferenceSetAttribute(&preference, field, &value, sizeof value),
          "cublasLtMatmulPreferenceSetAttribute");
  };
  const auto alignment = [&](const char* operand) {
    return static_cast<std::uint32_t>(call.tensor(operand).alignment);
  };
  const bool swapped = lt.product.c.transposed;
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, static_cast<std::uint64_t>(call.option("workspace")));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(swapped ? "b" : "a"));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(swapped ? "a" : "b"));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment("c"));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment("c"));
  if (call.choice("reduction") == "compute") {
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  }

  const auto rank = static_cast<int>(call.option("heuristic"));
  std::array<cublasLtMatmulHeuristicResult_t, kMostResults> results{};
  int count = 0;
  check(cublasLtMatmulAlgoGetHeuristic(call.lane_state<LtHandle>().owned.get(), &lt.operation, &lt.a, &lt.b,
                                       &lt.c, &lt.d, &preference, rank + 1, results.data(), &count),
        "cublasLtMatmulAlgoGetHeuristic");
  require(rank < count, "the heuristic offers no algorithm of that rank");
  check(results.at(rank).state, "the heuristic's result");
  return results.at(rank).algo;
}

std::int32_t configuration(const cublasLtMatmulAlgo_t& algo, cublasLtMatmulAlgoConfigAttributes_t field) {
  std::int32_t value = 0;
  check(cublasLtMatmulAlgoConfigGetAttribute(&algo, field, &value, sizeof value, nullptr),
        "cublasLtMatmulAlgoConfigGetAttribute");
  return value;
}

void prepare(const Call& call, Plan& plan) {
  const cublasLtMatmulAlgo_t algo = choose_algorithm(call);
  declare_math(call, plan.contract);
  plan.contract.saturates = is_fp8(call.dtype("c")) ? 1 : 0;
  const std::int32_t scheme = configuration(algo, CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME);
  const bool sums_in_output =
      scheme == CUBLASLT_REDUCTION_SCHEME_INPLACE || scheme == CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE;
  if (sums_in_output && has_narrow_output(call)) {
    plan.contract.partial_format = call.dtype("c");
    plan.contract.partial_count = configuration(algo, CUBLASLT_ALGO_CONFIG_SPLITK_NUM);
  }
  plan.workspace_bytes = call.option("workspace");
  plan.invoke(lt_matmul, {"lt_matmul", kText, "-lcublasLt"}, lane_state<LtHandle>("LtHandle"), operand("a"),
              operand("b"), operand("c"), call.attribute("alpha"), call.attribute("beta"), types_of(call),
              std::bit_cast<LtAlgorithm>(algo), workspace(), plan.workspace_bytes, stream());
}

const LibraryVersion kVersion(cublas_version("cuBLASLt"));
const Registration kTarget({.name = "cublaslt.matmul",
                            .op = "matmul",
                            .summary = "cublasLtMatmul, with each algorithm that the heuristic offers",
                            .device = ULPFUZZ_CUDA,
                            .dtypes = {"f32", "f64", "f16", "bf16", "f16,f16,f32", "bf16,bf16,f32",
                                       "e4m3,e4m3,f32", "e4m3,e4m3,bf16", "e4m3,e4m3,e4m3", "e4m3,e5m2,f16",
                                       "e4m3,e5m2,e5m2", "e5m2,e4m3,f32"},
                            .layouts = kBlasLayouts,
                            .options = {{"math", {"default", "pedantic", "tf32", "half"}},
                                        workspace_option(),
                                        reduction_option(),
                                        {.name = "heuristic", .high = kMostResults - 1},
                                        {"fast_accum", {"off", "on"}}},
                            .supports = supports,
                            .prepare = prepare});

}  // namespace
}  // namespace ulpfuzz::api
