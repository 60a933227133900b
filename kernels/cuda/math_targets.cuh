// CUDA's math functions as targets. Two source files compile this, one of them with --use_fast_math.
#pragma once

#include "kernels/common/math_functions.hpp"
#include "kernels/cuda/launch.cuh"

namespace ulpfuzz::api {

enum class Build { precise, fast };

template <Build kBuild, Function kFunction, class T>
__global__ void elementwise(View x, View y, View out) {
  const Index columns = out.shape[1];
  for (Index item = first_thread_item(); item < out.shape[0] * columns; item += grid_threads()) {
    const Index i = item / columns;
    const Index j = item % columns;
    out.at<T>(i, j) = T(evaluate<kFunction>(Wide<T>(x.at<T>(i, j)), Wide<T>(y.at<T>(i, j))));
  }
}

template <Build kBuild, Function kFunction>
void run_function(const Call& call) {
  with_device_type(call.dtype("x"), [&](auto type) {
    launch(call, elementwise<kBuild, kFunction, decltype(type)>,
           blocks_for(call.dim("rows") * call.dim("cols"), kBlockThreads), kBlockThreads, call.view("x"),
           call.view(second_operand(kFunction)), call.view("out"));
  });
}

template <Build kBuild, Function kFunction>
void register_function(UlpLimits limits) {
  constexpr bool kFast = kBuild == Build::fast;
  Target target{.name = std::string("cuda.") + name_of(kFunction) + (kFast ? ".fast" : ""),
                .op = name_of(kFunction),
                .summary = kFast ? "CUDA math, built with --use_fast_math" : "CUDA math",
                .device = ULPFUZZ_CUDA,
                .dtypes = {"f32", "f16", "bf16"},
                .layouts = ULPFUZZ_ANY_LAYOUT};
  if (!kFast) target.dtypes.emplace_back("f64");  // fast math leaves f64 as it is
  target.prepare = [limits](const Call& call, Plan& plan) {
    plan.contract.ulp_limit = call.dtype("x") == ULPFUZZ_F64 ? limits.f64 : limits.f32;
    plan.contract.approximate = plan.contract.flush_to_zero = kFast;
    plan.contract.batch_invariant = 1;
    plan.run = run_function<kBuild, kFunction>;
  };
  const Registration registration(std::move(target));
}

// The limits are those in the CUDA Programming Guide. Sigmoid's is exp's, and gelu's is erf's.
template <Build kBuild>
struct MathTargets {
  MathTargets() {
    register_function<kBuild, Function::exp>({2, 1});
    register_function<kBuild, Function::log>({1, 1});
    register_function<kBuild, Function::pow>({4, 2});
    register_function<kBuild, Function::sqrt>({0, 0});
    register_function<kBuild, Function::rsqrt>({2, 1});
    register_function<kBuild, Function::div>({0, 0});
    register_function<kBuild, Function::sin>({2, 2});
    register_function<kBuild, Function::cos>({2, 2});
    register_function<kBuild, Function::tanh>({2, 1});
    register_function<kBuild, Function::erf>({2, 2});
    register_function<kBuild, Function::sigmoid>({2, 1});
    register_function<kBuild, Function::gelu>({2, 2});
    register_function<kBuild, Function::relu>({0, 0});
  }
};

}  // namespace ulpfuzz::api
