#include "kernels/cpu/host_types.hpp"
#include "kernels/cpu/loops/batch_norm_call.hpp"
#include "ulpfuzz/target.hpp"

namespace ulpfuzz::api {
namespace {

constexpr const char* kText =
#include "kernels/cpu/loops/batch_norm_call.hpp.text"
    ;

void prepare(const Call& call, Plan& plan) {
  const auto samples = static_cast<double>(call.dim("n") * call.dim("h") * call.dim("w"));
  plan.contract.summation_depth = 2 * static_cast<Index>(std::sqrt(samples)) + 4;
  plan.contract.ulp_limit = 1;
  plan.contract.batch_invariant = 1;
  with_host_type(call.dtype("x"), [&]<class T>(T, const std::string& type) {
    plan.invoke(loops_batch_norm<T>, {"loops_batch_norm" + type, kText}, operand("x"),
                operand("running_mean"), operand("running_var"), operand("weight"), operand("bias"),
                operand("out"), operand("save_mean"), operand("save_invstd"), call.attribute("training") != 0,
                call.attribute("momentum"), call.attribute("eps"));
  });
}

const Registration kTarget({.name = "cpu.batch_norm",
                            .op = "batch_norm",
                            .summary = "plain loops, with two passes for the variance",
                            .dtypes = {"f32", "f64"},
                            .layouts = ULPFUZZ_ANY_LAYOUT,
                            .prepare = prepare});

}  // namespace
}  // namespace ulpfuzz::api
