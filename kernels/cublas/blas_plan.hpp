// What the targets that use a cuBLAS handle have in common.
#pragma once

#include "kernels/cublas/blas_call.hpp"
#include "kernels/cublas/math_mode.hpp"

// A function and its spelling, as two arguments.
#define WITH_SPELLING(...) __VA_ARGS__, #__VA_ARGS__

namespace ulpfuzz::api {

constexpr const char* kBlasText =
#include "kernels/cublas/blas_call.hpp.text"
    ;

// Puts the handle before the arguments, and the workspace and the stream after them.
template <class Function, class... Arguments>
void invoke_blas(const Call& call, Plan& plan, Function* function, const std::string& name,
                 const Arguments&... arguments) {
  call.lane_state<BlasHandle>();
  plan.workspace_bytes = call.option("workspace");
  plan.invoke(function, {name, kBlasText, "-lcublas -lcublasLt"}, lane_state<BlasHandle>("BlasHandle"),
              arguments..., workspace(), plan.workspace_bytes, stream());
}

}  // namespace ulpfuzz::api
