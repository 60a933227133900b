// The options that cuBLAS and cuBLASLt share, and the contract that the cuBLAS manual gives for them.
#pragma once

#include "kernels/common/blas_target.hpp"
#include "kernels/cublas/cublas_status.hpp"
#include "ulpfuzz/tensor_cores.hpp"

namespace ulpfuzz::api {

// The manual recommends 32 MiB on Hopper.
inline Option workspace_option() {
  return {.name = "workspace", .high = Index{64} << 20, .fallback = Index{32} << 20};
}

// Whether the parts of a split sum may be added in the output's dtype, as they may by default.
inline Option reduction_option() { return {"reduction", {"any", "compute"}}; }

inline cudaDataType_t cuda_type(std::int32_t dtype) {
  switch (dtype) {
    case ULPFUZZ_F64: return CUDA_R_64F;
    case ULPFUZZ_F16: return CUDA_R_16F;
    case ULPFUZZ_BF16: return CUDA_R_16BF;
    case ULPFUZZ_E4M3: return CUDA_R_8F_E4M3;
    case ULPFUZZ_E5M2: return CUDA_R_8F_E5M2;
    case ULPFUZZ_I8: return CUDA_R_8I;
    case ULPFUZZ_I32: return CUDA_R_32I;
    default: return CUDA_R_32F;
  }
}

inline bool is_fp8(std::int32_t dtype) { return dtype == ULPFUZZ_E4M3 || dtype == ULPFUZZ_E5M2; }
inline bool has_narrow_output(const Call& call) {
  return call.dtype("c") != ULPFUZZ_F32 && call.dtype("c") != ULPFUZZ_F64;
}

// The "math" option is default, pedantic, tf32 or half.
inline cublasComputeType_t compute_type(const Call& call) {
  const std::string_view math = call.choice("math");
  const std::int32_t input = call.dtype("a");
  require(math != "tf32" || input == ULPFUZZ_F32, "math=tf32 is for f32 inputs");
  require(math != "half" || (input == ULPFUZZ_F16 && call.dtype("c") == ULPFUZZ_F16),
          "math=half is for f16 throughout");
  require(math == "default" || !is_fp8(input), "fp8 has only math=default");
  if (math == "tf32") return CUBLAS_COMPUTE_32F_FAST_TF32;
  if (math == "half") return CUBLAS_COMPUTE_16F;
  if (input == ULPFUZZ_F64) return math == "pedantic" ? CUBLAS_COMPUTE_64F_PEDANTIC : CUBLAS_COMPUTE_64F;
  return math == "pedantic" ? CUBLAS_COMPUTE_32F_PEDANTIC : CUBLAS_COMPUTE_32F;
}

inline void declare_math(const Call& call, ulpfuzz_contract& contract) {
  const std::string_view math = call.choice("math");
  const std::int32_t input = math == "tf32" ? ULPFUZZ_TF32 : call.dtype("a");
  if (math == "half") contract.compute = contract.accumulator = ULPFUZZ_F16;
  if (math != "pedantic" && input != ULPFUZZ_F32 && input != ULPFUZZ_F64)
    declare_tensor_cores(call, input, contract);
}

inline std::string cublas_version(const char* library) {
  constexpr std::size_t kMajor = 10000;
  const std::size_t version = cublasLtGetVersion();
  return std::string(library) + " " + std::to_string(version / kMajor) + "." +
         std::to_string(version % kMajor / 100) + "." + std::to_string(version % 100);
}

}  // namespace ulpfuzz::api
