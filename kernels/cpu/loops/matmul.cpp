#include "kernels/cpu/host_types.hpp"
#include "kernels/cpu/loops/matmul_call.hpp"
#include "ulpfuzz/target.hpp"

namespace ulpfuzz::api {
namespace {

constexpr const char* kText =
#include "kernels/cpu/loops/matmul_call.hpp.text"
    ;

void prepare(const Call& call, Plan& plan) {
  plan.contract.batch_invariant = 1;
  with_host_type(call.dtype("a"), [&]<class T>(T, const std::string& type) {
    plan.invoke(loops_matmul<T>, {"loops_matmul" + type, kText}, operand("a"), operand("b"), operand("c"),
                call.attribute("alpha"), call.attribute("beta"));
  });
}

const Registration kTarget({.name = "cpu.matmul",
                            .op = "matmul",
                            .summary = "plain loops, summing in order",
                            .dtypes = {"f32", "f64"},
                            .layouts = ULPFUZZ_ANY_LAYOUT,
                            .prepare = prepare});

}  // namespace
}  // namespace ulpfuzz::api
