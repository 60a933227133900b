// cuBLAS level 1 and gemv. They work on one vector, so a case is a call for each row, or each column of b.
#include "kernels/cublas/blas_plan.hpp"

namespace ulpfuzz::api {
namespace {

constexpr Index kMostCalls = 64;

// With an increment of 0, the norms are documented to give 0.
constexpr std::uint32_t kVectorLayouts = ULPFUZZ_ANY_LAYOUT & ~ULPFUZZ_BROADCAST;

// The manual asks for at least 16 KiB, lest a call fail for want of workspace.
Option vector_workspace() {
  return {.name = "workspace", .low = 16 << 10, .high = 4 << 20, .fallback = 1 << 20};
}

void require_few_32_bit_calls(const Call& call, Index calls, std::initializer_list<const char*> operands) {
  require(calls <= kMostCalls, "it takes a call for each vector, and at most 64");
  for (const char* name : operands) {
    const ulpfuzz_tensor& tensor = call.tensor(name);
    for (int axis = 0; axis < tensor.rank; ++axis) {
      require(std::max(tensor.shape[axis], tensor.strides[axis]) <= std::numeric_limits<int>::max(),
              "a size does not fit in the int that BLAS takes");
    }
  }
}

// Calls body(a value of the C++ type, "<its name>").
template <class Body>
void with_type(std::int32_t dtype, Body body) {
  switch (dtype) {
    case ULPFUZZ_F64: return body(double{}, std::string("<double>"));
    case ULPFUZZ_F16: return body(__half{}, std::string("<__half>"));
    case ULPFUZZ_BF16: return body(__nv_bfloat16{}, std::string("<__nv_bfloat16>"));
    default: return body(float{}, std::string("<float>"));
  }
}

void supports_dot(const Call& call) { require_few_32_bit_calls(call, call.dim("rows"), {"x", "y"}); }

void prepare_dot(const Call& call, Plan& plan) {
  with_type(call.dtype("x"), [&]<class T>(T, const std::string& type) {
    invoke_blas(call, plan, blas_dot<T>, "blas_dot" + type, operand("x"), operand("y"), operand("out"));
  });
}

void supports_norm(const Call& call) {
  require_few_32_bit_calls(call, call.dim("rows"), {"x"});
  require(call.attribute("p") == 2 || call.dtype("x") == ULPFUZZ_F32 || call.dtype("x") == ULPFUZZ_F64,
          "asum takes only f32 and f64");
}

void prepare_norm(const Call& call, Plan& plan) {
  with_type(call.dtype("x"), [&]<class T>(T, const std::string& type) {
    invoke_blas(call, plan, blas_norm<T>, "blas_norm" + type, operand("x"), operand("out"),
                static_cast<int>(call.attribute("p")));
  });
}

void supports_axpy(const Call& call) {
  require_few_32_bit_calls(call, call.dim("rows"), {"param", "grad"});
  require(call.attribute("momentum") == 0 && call.attribute("weight_decay") == 0,
          "axpy has no momentum and no weight decay");
  require(call.attribute("lr") != 0, "with lr = 0, axpy need not read the gradient");
}

void prepare_axpy(const Call& call, Plan& plan) {
  with_type(call.dtype("param"), [&]<class T>(T, const std::string& type) {
    invoke_blas(call, plan, blas_axpy<T>, "blas_axpy" + type, operand("param"), operand("grad"),
                call.attribute("lr"));
  });
}

void supports_batched_gemv(const Call& call) {
  require_few_32_bit_calls(call, call.dim("n"), {"a", "b", "c"});
  require(call.dim("k") > 0, "with no terms, gemv returns at once and does not scale c");
  blas_matrix(call.view("a"));
}

void supports_gemv(const Call& call) {
  require(call.dim("batch") == 1, "it has no batches; use cublas.matmul.gemv_batched");
  supports_batched_gemv(call);
}

template <class Function>
void invoke_gemv(const Call& call, Plan& plan, Function* function, const std::string& name) {
  invoke_blas(call, plan, function, name, operand("a"), operand("b"), operand("c"), call.attribute("alpha"),
              call.attribute("beta"));
}

void prepare_gemv(const Call& call, Plan& plan) {
  if (call.dtype("a") == ULPFUZZ_F64)
    return invoke_gemv(call, plan, WITH_SPELLING(gemv_columns<double, cublasDgemv>));
  invoke_gemv(call, plan, WITH_SPELLING(gemv_columns<float, cublasSgemv>));
}

void prepare_batched_gemv(const Call& call, Plan& plan) {
  const auto invoke = [&](auto* function, const char* name) { invoke_gemv(call, plan, function, name); };
  const std::int32_t input = call.dtype("a");
  if (input == ULPFUZZ_F64)
    return invoke(WITH_SPELLING(batched_gemv_columns<double, double, cublasDgemvStridedBatched>));
  if (input == ULPFUZZ_F32)
    return invoke(WITH_SPELLING(batched_gemv_columns<float, float, cublasSgemvStridedBatched>));
  declare_tensor_cores(call, input, plan.contract);
  if (input == ULPFUZZ_F16)
    return invoke(WITH_SPELLING(batched_gemv_columns<__half, float, cublasHSHgemvStridedBatched>));
  invoke(WITH_SPELLING(batched_gemv_columns<__nv_bfloat16, float, cublasTSTgemvStridedBatched>));
}

Registration add(const std::string& name, const std::string& summary, void (*supports)(const Call&),
                 void (*prepare)(const Call&, Plan&),
                 std::vector<std::string> dtypes = {"f32", "f64", "f16", "bf16"}) {
  return Registration({.name = "cublas." + name,
                       .op = name.substr(0, name.find('.')),
                       .summary = summary,
                       .device = ULPFUZZ_CUDA,
                       .dtypes = std::move(dtypes),
                       .layouts = kVectorLayouts,
                       .options = {vector_workspace()},
                       .supports = supports,
                       .prepare = prepare});
}

const Registration kTargets[] = {
    add("dot", "cublasSdot, cublasDdot and cublasDotEx", supports_dot, prepare_dot),
    add("norm", "nrm2 and cublasNrm2Ex; asum for p = 1", supports_norm, prepare_norm),
    add("sgd", "axpy and cublasAxpyEx, as plain descent", supports_axpy, prepare_axpy),
    add("matmul.gemv", "cublasSgemv and cublasDgemv, for each column of b", supports_gemv, prepare_gemv,
        {"f32", "f64"}),
    add("matmul.gemv_batched", "the gemvStridedBatched calls, for each column of b", supports_batched_gemv,
        prepare_batched_gemv),
};

}  // namespace
}  // namespace ulpfuzz::api
