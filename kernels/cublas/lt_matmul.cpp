// cublasLtMatmul, with any of the algorithms that its heuristic offers.
#include <cuda_fp16.h>

#include "kernels/cublas/lt_matmul_call.hpp"
#include "kernels/cublas/math_mode.hpp"

// A value with its name, which a repro then shows.
#define NAMED(value) {value, #value}

namespace ulpfuzz::api {
namespace {

constexpr int kMostResults = 16;
constexpr Index kFp8Alignment = 16;

constexpr const char* kText =
#include "kernels/cublas/lt_matmul_call.hpp.text"
    ;

template <class Enum>
using Name = std::pair<Enum, const char*>;

constexpr Name<cudaDataType_t> kTypeNames[] = {NAMED(CUDA_R_64F),     NAMED(CUDA_R_32F),
                                               NAMED(CUDA_R_16F),     NAMED(CUDA_R_16BF),
                                               NAMED(CUDA_R_8F_E4M3), NAMED(CUDA_R_8F_E5M2)};
constexpr Name<cublasComputeType_t> kComputeNames[] = {
    NAMED(CUBLAS_COMPUTE_16F),           NAMED(CUBLAS_COMPUTE_32F), NAMED(CUBLAS_COMPUTE_32F_PEDANTIC),
    NAMED(CUBLAS_COMPUTE_32F_FAST_TF32), NAMED(CUBLAS_COMPUTE_64F), NAMED(CUBLAS_COMPUTE_64F_PEDANTIC)};
constexpr Name<cublasOperation_t> kOperationNames[] = {NAMED(CUBLAS_OP_N), NAMED(CUBLAS_OP_T)};

// With its id, these are all that the API tells of an algorithm.
constexpr Name<cublasLtMatmulAlgoConfigAttributes_t> kConfigNames[] = {
    NAMED(CUBLASLT_ALGO_CONFIG_TILE_ID),        NAMED(CUBLASLT_ALGO_CONFIG_STAGES_ID),
    NAMED(CUBLASLT_ALGO_CONFIG_SPLITK_NUM),     NAMED(CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME),
    NAMED(CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING),  NAMED(CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION),
    NAMED(CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID), NAMED(CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID)};

template <class Enum, std::size_t N>
std::string name_in(const Name<Enum> (&names)[N], Enum value) {
  const Name<Enum>* found = std::ranges::find(names, value, &Name<Enum>::first);
  if (found == std::end(names)) throw std::logic_error("a cuBLAS constant has no name");
  return found->second;
}

template <class Value>
auto spelled(std::string spelling, Value value) {
  return Late{std::move(spelling), [value = std::move(value)](const Call& /*call*/) { return value; }};
}

// An empty name is a null pointer.
auto data_of(const std::string& operand) {
  return Late{operand.empty() ? "nullptr" : operand + ".data",
              [operand](const Call& call) { return operand.empty() ? nullptr : call.view(operand).data; }};
}

struct LtHandle {
  LtHandle() {
    cublasLtHandle_t created = nullptr;
    CUBLAS_CALL(cublasLtCreate, &created);
    owned = {created, cublasLtDestroy};
  }
  std::shared_ptr<cublasLtContext> owned;
};

cudaDataType_t scale_type(cublasComputeType_t compute) {
  if (compute == CUBLAS_COMPUTE_16F) return CUDA_R_16F;
  return compute == CUBLAS_COMPUTE_64F || compute == CUBLAS_COMPUTE_64F_PEDANTIC ? CUDA_R_64F : CUDA_R_32F;
}

// A case in cuBLASLt's terms.
struct LtProblem {
  explicit LtProblem(const Call& call)
      : product(blas_product(call)),
        compute(compute_type(call)),
        fast_accum(call.choice("fast_accum") == "on" && is_fp8(call.dtype("a")) ? 1 : 0),
        batch(static_cast<int>(product.batch)),
        fp8_output(is_fp8(call.dtype("c"))),
        first(product.c.transposed ? "b" : "a"),
        second(product.c.transposed ? "a" : "b") {
    const auto add = [&](const BlasMatrix& matrix, std::int32_t dtype) {
      matrices.push_back({cuda_type(dtype), matrix.rows, matrix.columns, matrix.leading,
                          batch > 1 ? matrix.batch_stride : 0});
    };
    add(product.a, call.dtype(first));
    add(product.b, call.dtype(second));
    add(product.c,
        fp8_output ? ULPFUZZ_BF16 : call.dtype("c"));  // an fp8 D needs a wider C, which is not read
    add(product.c, call.dtype("c"));
  }

  cublasOperation_t op_a() const { return product.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }
  cublasOperation_t op_b() const { return product.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }

  BlasProduct product;
  cublasComputeType_t compute;
  std::int8_t fast_accum;
  int batch;
  bool fp8_output;
  const char* first;  // the operands that are A and B
  const char* second;
  std::vector<LtMatrix> matrices;
};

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

cublasLtMatmulAlgo_t choose_algorithm(const Call& call, const LtProblem& lt) {
  cublasLtMatmulDescOpaque_t operation{};
  CUBLAS_CALL(cublasLtMatmulDescInit, &operation, lt.compute, scale_type(lt.compute));
  const auto set = [&](cublasLtMatmulDescAttributes_t field, auto value) {
    CUBLAS_CALL(cublasLtMatmulDescSetAttribute, &operation, field, &value, sizeof value);
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, lt.op_a());
  set(CUBLASLT_MATMUL_DESC_TRANSB, lt.op_b());
  set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, lt.fast_accum);
  cublasLtMatrixLayoutOpaque_t layouts[4]{};
  for (std::size_t i = 0; i < std::size(layouts); ++i)
    check(lt_layout(&layouts[i], lt.matrices[i], lt.batch), "cublasLtMatrixLayoutInit");

  cublasLtMatmulPreferenceOpaque_t preference{};
  CUBLAS_CALL(cublasLtMatmulPreferenceInit, &preference);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t field, auto value) {
    CUBLAS_CALL(cublasLtMatmulPreferenceSetAttribute, &preference, field, &value, sizeof value);
  };
  const auto alignment = [&](const char* operand) {
    return static_cast<std::uint32_t>(call.tensor(operand).alignment);
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, static_cast<std::uint64_t>(call.option("workspace")));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(lt.first));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(lt.second));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment("c"));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment("c"));
  if (call.choice("reduction") == "compute") {
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  }

  const auto rank = static_cast<int>(call.option("heuristic"));
  std::array<cublasLtMatmulHeuristicResult_t, kMostResults> results{};
  int count = 0;
  CUBLAS_CALL(cublasLtMatmulAlgoGetHeuristic, call.lane_state<LtHandle>().owned.get(), &operation,
              &layouts[0], &layouts[1], &layouts[2], &layouts[3], &preference, rank + 1, results.data(),
              &count);
  require(rank < count, "the heuristic offers no algorithm of that rank");
  check(results.at(rank).state, "the heuristic's result");
  return results.at(rank).algo;
}

std::int32_t configuration(const cublasLtMatmulAlgo_t& algo, cublasLtMatmulAlgoConfigAttributes_t field) {
  std::int32_t value = 0;
  const std::size_t bytes = field > CUBLASLT_ALGO_CONFIG_STAGES_ID ? sizeof(std::uint16_t) : sizeof value;
  CUBLAS_CALL(cublasLtMatmulAlgoConfigGetAttribute, &algo, field, &value, bytes, nullptr);
  return value;
}

auto spelled_matrices(const LtProblem& lt) {
  std::string text;
  for (const LtMatrix& matrix : lt.matrices) {
    const std::string sizes =
        detail::spell(std::array{matrix.rows, matrix.columns, matrix.leading, matrix.batch_stride});
    text += (text.empty()                 ? "{"
             : &matrix == &lt.matrices[2] ? ",\n     {"
                                          : ", {") +
            name_in(kTypeNames, matrix.type) + ", " + sizes.substr(1);
  }
  return spelled("\n    {" + text + "}", lt.matrices);
}

auto spelled_configuration(const cublasLtMatmulAlgo_t& algo) {
  std::vector<std::pair<cublasLtMatmulAlgoConfigAttributes_t, int>> fields;
  std::string text;
  for (const auto& [field, name] : kConfigNames) {
    text += fields.empty() ? "\n    {{" : fields.size() % 2 == 0 ? ",\n     {" : ", {";
    fields.emplace_back(field, configuration(algo, field));
    text += name + (", " + std::to_string(fields.back().second)) + "}";
  }
  return spelled(text + "}", fields);
}

// The algorithm is built again from its configuration, so a repro depends on no heuristic.
template <class Scale>
void invoke(const Call& call, const LtProblem& lt, const cublasLtMatmulAlgo_t& algo,
            const std::string& scale_name, Plan& plan) {
  const auto scalar = [&](const char* name) {
    const double value = call.attribute(name);
    const std::string digits = detail::spell(value);
    const char* point = digits.find_first_of(".e") == std::string::npos ? ".0" : "";
    return spelled(scale_name + "(" + digits + point + ")", static_cast<Scale>(value));
  };
  const auto named = [](const auto& names, auto value) { return spelled(name_in(names, value), value); };
  const int id = configuration(algo, CUBLASLT_ALGO_CONFIG_ID);
  plan.invoke([](const auto&... arguments) { check(lt_matmul(arguments...), "cublasLtMatmul"); },
              {"const cublasStatus_t status = lt_matmul", kText, "-lcublasLt"},
              Late{"lt", [](const Call& each) { return each.lane_state<LtHandle>().owned.get(); }},
              named(kComputeNames, lt.compute), named(kTypeNames, scale_type(lt.compute)), scalar("alpha"),
              scalar("beta"), named(kOperationNames, lt.op_a()), named(kOperationNames, lt.op_b()),
              spelled("/*fast_accum=*/" + std::to_string(lt.fast_accum), lt.fast_accum),
              spelled("/*batch=*/" + std::to_string(lt.batch), lt.batch), data_of(lt.first),
              data_of(lt.second), data_of(lt.fp8_output ? "" : "c"), data_of("c"), workspace(),
              plan.workspace_bytes, stream(), spelled_matrices(lt),
              spelled("/*algorithm id=*/" + std::to_string(id), id), spelled_configuration(algo));
  plan.statement = [call_alone = plan.statement] {
    return "cublasLtHandle_t lt = nullptr;\n"
           "if (cublasLtCreate(&lt) != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(\"no cuBLASLt "
           "handle\");\n" +
           call_alone() +
           "\nif (status || cublasLtDestroy(lt)) throw std::runtime_error(cublasLtGetStatusName(status));";
  };
}

void prepare(const Call& call, Plan& plan) {
  const LtProblem lt(call);
  const cublasLtMatmulAlgo_t algo = choose_algorithm(call, lt);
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
  switch (scale_type(lt.compute)) {
    case CUDA_R_16F: return invoke<__half>(call, lt, algo, "__half", plan);
    case CUDA_R_64F: return invoke<double>(call, lt, algo, "double", plan);
    default: return invoke<float>(call, lt, algo, "float", plan);
  }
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
