// The C library's math functions.
#include <gnu/libc-version.h>

#include "kernels/cpu/libm_call.hpp"
#include "ulpfuzz/target.hpp"

namespace ulpfuzz::api {
namespace {

constexpr const char* kText =
#include "kernels/cpu/libm_call.hpp.text"
    ;

template <Function kFunction>
Registration register_function(double ulp_limit) {
  const auto prepare = [ulp_limit](const Call& call, Plan& plan) {
    plan.contract.ulp_limit = ulp_limit;
    plan.contract.batch_invariant = 1;
    const bool is_f64 = call.dtype("x") == ULPFUZZ_F64;
    const std::string name = std::string("libm_function<") + (is_f64 ? "double" : "float") +
                             ", Function::" + name_of(kFunction) + ">";
    plan.invoke(is_f64 ? libm_function<double, kFunction> : libm_function<float, kFunction>, {name, kText},
                operand("x"), operand(second_operand(kFunction)), operand("out"));
  };
  return Registration({.name = std::string("libm.") + name_of(kFunction),
                       .op = name_of(kFunction),
                       .summary = "from the C library's math functions",
                       .dtypes = {"f32", "f64"},
                       .layouts = ULPFUZZ_ANY_LAYOUT,
                       .prepare = prepare});
}

const LibraryVersion kVersion(std::string("glibc ") + gnu_get_libc_version());

// The limits are the glibc manual's known maximum errors on x86-64. rsqrt is a square root and a division.
const Registration kTargets[] = {
    register_function<Function::exp>(1),     register_function<Function::log>(1),
    register_function<Function::pow>(1),     register_function<Function::sqrt>(0),
    register_function<Function::rsqrt>(1),   register_function<Function::div>(0),
    register_function<Function::sin>(1),     register_function<Function::cos>(1),
    register_function<Function::tanh>(2),    register_function<Function::erf>(1),
    register_function<Function::sigmoid>(1), register_function<Function::gelu>(1),
    register_function<Function::relu>(0),
};

}  // namespace
}  // namespace ulpfuzz::api
