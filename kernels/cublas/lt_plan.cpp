#include "kernels/cublas/lt_plan.hpp"

#include <cuda_fp16.h>

#include "kernels/cublas/math_mode.hpp"

// A value with its name, which a repro then shows.
#define NAMED(value) {value, #value}

namespace ulpfuzz::api {
namespace {

constexpr int kMostResults = 16;

constexpr const char* kText =
#include "kernels/cublas/lt_matmul_call.hpp.text"
    ;

template <class Enum>
using Name = std::pair<Enum, const char*>;

constexpr Name<cudaDataType_t> kTypeNames[] = {
    NAMED(CUDA_R_64F),     NAMED(CUDA_R_32F),     NAMED(CUDA_R_16F), NAMED(CUDA_R_16BF),
    NAMED(CUDA_R_8F_E4M3), NAMED(CUDA_R_8F_E5M2), NAMED(CUDA_R_8I),  NAMED(CUDA_R_32I)};
constexpr Name<cublasLtEpilogue_t> kEpilogueNames[] = {
    NAMED(CUBLASLT_EPILOGUE_DEFAULT),   NAMED(CUBLASLT_EPILOGUE_BIAS), NAMED(CUBLASLT_EPILOGUE_RELU),
    NAMED(CUBLASLT_EPILOGUE_RELU_BIAS), NAMED(CUBLASLT_EPILOGUE_GELU), NAMED(CUBLASLT_EPILOGUE_GELU_BIAS)};
constexpr Name<cublasComputeType_t> kComputeNames[] = {
    NAMED(CUBLAS_COMPUTE_16F),          NAMED(CUBLAS_COMPUTE_32F),
    NAMED(CUBLAS_COMPUTE_32F_PEDANTIC), NAMED(CUBLAS_COMPUTE_32F_FAST_TF32),
    NAMED(CUBLAS_COMPUTE_64F),          NAMED(CUBLAS_COMPUTE_64F_PEDANTIC),
    NAMED(CUBLAS_COMPUTE_32I)};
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
  if (compute == CUBLAS_COMPUTE_32I) return CUDA_R_32I;
  return compute == CUBLAS_COMPUTE_64F || compute == CUBLAS_COMPUTE_64F_PEDANTIC ? CUDA_R_64F : CUDA_R_32F;
}

// `data` gives the address of an operand.
template <class Data>
LtScaling scaling_of(const LtProblem& lt, cudaDataType_t bias_type, Data data) {
  const auto address = [&](const std::string& name) -> const void* {
    return name.empty() ? nullptr : data(name);
  };
  return {lt.a_mode,   lt.b_mode, address(lt.a_scale), address(lt.b_scale), address(lt.bias),
          lt.epilogue, bias_type};
}

cudaDataType_t bias_type(const Call& call, const LtProblem& lt) {
  return lt.bias.empty() ? CUDA_R_32F : cuda_type(call.dtype(lt.bias));
}

auto spelled_scaling(const Call& call, const LtProblem& lt) {
  const cudaDataType_t type = bias_type(call, lt);
  const std::string text = "\n    LtScaling{" + std::to_string(lt.a_mode) + ", " + std::to_string(lt.b_mode) +
                           ", " + data_of(lt.a_scale).spelling + ", " + data_of(lt.b_scale).spelling + ", " +
                           data_of(lt.bias).spelling + ", " + name_in(kEpilogueNames, lt.epilogue) + ", " +
                           name_in(kTypeNames, type) + "}";
  return Late{text, [lt, type](const Call& each) {
                return scaling_of(lt, type, [&](const std::string& name) { return each.view(name).data; });
              }};
}

cublasLtMatmulAlgo_t choose_algorithm(const Call& call, const LtProblem& lt) {
  cublasLtMatmulDescOpaque_t operation{};
  CUBLAS_CALL(cublasLtMatmulDescInit, &operation, lt.compute, scale_type(lt.compute));
  const auto set = [&](cublasLtMatmulDescAttributes_t field, auto value) {
    CUBLAS_CALL(cublasLtMatmulDescSetAttribute, &operation, field, &value, sizeof value);
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, lt.op_a);
  set(CUBLASLT_MATMUL_DESC_TRANSB, lt.op_b);
  set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, static_cast<std::int8_t>(lt.fast_accum));
  // The operands have no memory yet, and the heuristic looks only at the alignment of these addresses.
  alignas(256) static constexpr std::array<std::byte, 512> kStandIn{};
  const auto aligned_alike = [&](const std::string& name) {
    return &kStandIn.at(call.tensor(name).alignment);
  };
  check(lt_scaling(&operation, scaling_of(lt, bias_type(call, lt), aligned_alike)),
        "cublasLtMatmulDescSetAttribute");
  cublasLtMatrixLayoutOpaque_t layouts[4]{};
  for (std::size_t i = 0; i < std::size(layouts); ++i)
    check(lt_layout(&layouts[i], lt.matrices[i], lt.batch), "cublasLtMatrixLayoutInit");

  cublasLtMatmulPreferenceOpaque_t preference{};
  CUBLAS_CALL(cublasLtMatmulPreferenceInit, &preference);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t field, auto value) {
    CUBLAS_CALL(cublasLtMatmulPreferenceSetAttribute, &preference, field, &value, sizeof value);
  };
  const auto alignment = [&](const std::string& operand) {
    return static_cast<std::uint32_t>(call.tensor(operand).alignment);
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, static_cast<std::uint64_t>(call.option("workspace")));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(lt.a));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(lt.b));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(lt.d));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(lt.d));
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
  const auto scalar = [&](double value) {
    const std::string digits = detail::spell(value);
    const char* point = digits.find_first_of(".e") == std::string::npos ? ".0" : "";
    return spelled(scale_name + "(" + digits + point + ")", static_cast<Scale>(value));
  };
  const auto named = [](const auto& names, auto value) { return spelled(name_in(names, value), value); };
  const int id = configuration(algo, CUBLASLT_ALGO_CONFIG_ID);
  plan.invoke(
      [](const auto&... arguments) { check(lt_matmul(arguments...), "cublasLtMatmul"); },
      {"const cublasStatus_t status = lt_matmul", kText, "-lcublasLt"},
      Late{"lt", [](const Call& each) { return each.lane_state<LtHandle>().owned.get(); }},
      named(kComputeNames, lt.compute), named(kTypeNames, scale_type(lt.compute)), scalar(lt.alpha),
      scalar(lt.beta), named(kOperationNames, lt.op_a), named(kOperationNames, lt.op_b),
      spelled("/*fast_accum=*/" + detail::spell(lt.fast_accum), static_cast<std::int8_t>(lt.fast_accum)),
      spelled("/*batch=*/" + std::to_string(lt.batch), lt.batch), data_of(lt.a), data_of(lt.b), data_of(lt.c),
      data_of(lt.d), workspace(), plan.workspace_bytes, stream(), spelled_matrices(lt),
      spelled("/*algorithm id=*/" + std::to_string(id), id), spelled_configuration(algo),
      spelled_scaling(call, lt));
  plan.statement = [call_alone = plan.statement] {
    return "cublasLtHandle_t lt = nullptr;\n"
           "if (cublasLtCreate(&lt) != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(\"no cuBLASLt "
           "handle\");\n" +
           call_alone() +
           "\nif (status || cublasLtDestroy(lt)) throw std::runtime_error(cublasLtGetStatusName(status));";
  };
}

}  // namespace

Option heuristic_option() { return {.name = "heuristic", .high = kMostResults - 1}; }

void plan_lt_matmul(const Call& call, const LtProblem& lt, Plan& plan) {
  const cublasLtMatmulAlgo_t algo = choose_algorithm(call, lt);
  const std::int32_t output = call.dtype(lt.d);
  plan.contract.saturates = is_fp8(output) ? 1 : 0;
  const std::int32_t scheme = configuration(algo, CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME);
  const bool sums_in_output =
      scheme == CUBLASLT_REDUCTION_SCHEME_INPLACE || scheme == CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE;
  if (sums_in_output && output != ULPFUZZ_F32 && output != ULPFUZZ_F64 && output != ULPFUZZ_I32) {
    plan.contract.partial_format = output;
    plan.contract.partial_count = configuration(algo, CUBLASLT_ALGO_CONFIG_SPLITK_NUM);
  }
  plan.workspace_bytes = call.option("workspace");
  switch (scale_type(lt.compute)) {
    case CUDA_R_16F: return invoke<__half>(call, lt, algo, "__half", plan);
    case CUDA_R_64F: return invoke<double>(call, lt, algo, "double", plan);
    case CUDA_R_32I: return invoke<std::int32_t>(call, lt, algo, "std::int32_t", plan);
    default: return invoke<float>(call, lt, algo, "float", plan);
  }
}

}  // namespace ulpfuzz::api
