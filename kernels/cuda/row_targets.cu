// Our own kernels for the ops on rows: reductions, softmax and its kin, normalisation and elementwise steps.
#include "kernels/cuda/elementwise_call.cuh"
#include "kernels/cuda/layer_norm_call.cuh"
#include "kernels/cuda/own_target.cuh"
#include "kernels/cuda/softmax_call.cuh"

namespace ulpfuzz::api {
namespace {

constexpr KernelGroup kReductions = cuda_kernels(
#include "kernels/cuda/reductions_call.cuh.text"
);
constexpr KernelGroup kSoftmax = cuda_kernels(
#include "kernels/cuda/softmax_call.cuh.text"
);
constexpr KernelGroup kLayerNorm = cuda_kernels(
#include "kernels/cuda/layer_norm_call.cuh.text"
);
constexpr KernelGroup kElementwise = cuda_kernels(
#include "kernels/cuda/elementwise_call.cuh.text"
);

Split split_for(const Call& call, Walk walk) {
  const std::int32_t dtype = call.dtype("x");
  const Index element_bytes = dtype == ULPFUZZ_F64 ? 8 : dtype == ULPFUZZ_F32 ? 4 : 2;
  return {call.dim("rows"), call.dim("cols"), 16 / element_bytes, walk};
}

void declare_split(const Split& split, Plan& plan) {
  plan.contract.summation_depth = split.depth;
  plan.workspace_bytes = split.workspace_bytes();
}
void declare_rows(const Call& call, Plan& plan) { declare_split(split_for(call, Walk::again), plan); }
void declare_once(const Call& call, Plan& plan) { declare_split(split_for(call, Walk::once), plan); }

void declare_atomic(const Call& call, Plan& plan) {
  const Split split = split_for(call, Walk::in_short_parts);
  plan.contract.summation_depth = split.depth + split.parts;
  plan.contract.flush_to_zero = 1;
  // Two parts added to zero give the same bits in either order.
  plan.contract.deterministic = plan.contract.batch_invariant = split.parts <= 2;
  plan.workspace_bytes = call.dim("rows") * static_cast<Index>(sizeof(double));
}

void declare_scan(const Call& call, Plan& plan) {
  declare_rows(call, plan);
  // A term joins its part's total, or a later part's carry, which then grows with each tile.
  plan.contract.summation_depth += split_for(call, Walk::again).part_depth;
}

void declare_loss(const Call& call, Plan& plan) {
  declare_rows(call, plan);
  const Split losses(1, call.dim("rows"), Pack<float>::kSize, Walk::again);
  plan.contract.summation_depth = std::max(plan.contract.summation_depth, losses.depth);
  plan.workspace_bytes = LossWorkspace::bytes_before_parts(call.dim("rows")) +
                         std::max(plan.workspace_bytes, losses.workspace_bytes());
}

void declare_columns_too(const Call& call, Plan& plan) {
  declare_rows(call, plan);
  const Bands bands(call.view("x"));
  plan.contract.summation_depth = std::max(plan.contract.summation_depth, bands.depth());
  plan.workspace_bytes += bands.scales_bytes + bands.sums_bytes;
}

constexpr const char* kTree = "a tree of additions, over many blocks for a long row";
constexpr const char* kTwoPass = "the mean first, and then the squared deviations";
constexpr const char* kWelford = "one pass, with Welford's updates";
constexpr const char* kOnline = "one pass for the maximum and the sum, rescaling as it goes";
constexpr const char* kColumns = "two passes for the variance; the weights' gradients without atomics";
constexpr const char* kPacks = "16 bytes at a time, computed in f32";

const Registration kTargets[] = {
    kReductions.add(ULPFUZZ_UP_TO_F64(cuda_sum), {"sum.tree", kTree, declare_once}),
    kReductions.add(ULPFUZZ_UP_TO_F64(cuda_atomic_sum),
                    {"sum.atomic", "each block adds its part atomically", declare_atomic}),
    kReductions.add(ULPFUZZ_UP_TO_F64(cuda_mean), {"mean", kTree, declare_once}),
    kReductions.add(ULPFUZZ_UP_TO_F64(cuda_max), {"max", "a tree that keeps NaN", declare_once}),
    kReductions.add(ULPFUZZ_UP_TO_F64(cuda_dot), {"dot", kTree, declare_once}),
    kReductions.add(ULPFUZZ_UP_TO_F64(cuda_norm), {"norm", "a tree, with no scaling", declare_once}),
    kReductions.add(ULPFUZZ_UP_TO_F64(cuda_var, Variance::two_pass, false),
                    {"var.two_pass", kTwoPass, declare_rows}),
    kReductions.add(ULPFUZZ_UP_TO_F64(cuda_var, Variance::welford, false),
                    {"var.welford", kWelford, declare_rows}),
    kReductions.add(ULPFUZZ_UP_TO_F64(cuda_var, Variance::two_pass, true),
                    {"std.two_pass", kTwoPass, declare_rows}),
    kReductions.add(ULPFUZZ_UP_TO_F64(cuda_var, Variance::welford, true),
                    {"std.welford", kWelford, declare_rows}),
    kReductions.add(ULPFUZZ_UP_TO_F64(cuda_cumsum),
                    {"cumsum", "the parts' totals, and then a scan of each part", declare_scan}),

    kSoftmax.add(ULPFUZZ_UP_TO_F32(cuda_softmax, Passes::three),
                 {"softmax.three_pass", "the maximum, the sum, and the result", declare_rows}),
    kSoftmax.add(ULPFUZZ_UP_TO_F32(cuda_softmax, Passes::online), {"softmax.online", kOnline, declare_rows}),
    kSoftmax.add(ULPFUZZ_UP_TO_F32(cuda_log_softmax, Result::per_element),
                 {"log_softmax", kOnline, declare_rows}),
    kSoftmax.add(ULPFUZZ_UP_TO_F32(cuda_log_softmax, Result::per_row), {"logsumexp", kOnline, declare_rows}),
    kSoftmax.add(ULPFUZZ_UP_TO_F32(cuda_softmax_backward, Forward::softmax),
                 {"softmax_backward", kOnline, declare_rows}),
    kSoftmax.add(ULPFUZZ_UP_TO_F32(cuda_softmax_backward, Forward::log_softmax),
                 {"log_softmax_backward", kOnline, declare_rows}),
    kSoftmax.add(ULPFUZZ_UP_TO_F32(cuda_logsumexp_backward), {"logsumexp_backward", kOnline, declare_rows}),
    kSoftmax.add(ULPFUZZ_UP_TO_F32(cuda_cross_entropy), {"cross_entropy", kOnline, declare_loss}),
    kSoftmax.add(ULPFUZZ_UP_TO_F32(cuda_cross_entropy_backward),
                 {"cross_entropy_backward", kOnline, declare_loss}),

    kLayerNorm.add(ULPFUZZ_UP_TO_F32(cuda_layer_norm, Variance::two_pass),
                   {"layer_norm.two_pass", kTwoPass, declare_rows}),
    kLayerNorm.add(ULPFUZZ_UP_TO_F32(cuda_layer_norm, Variance::welford),
                   {"layer_norm.welford", kWelford, declare_rows}),
    kLayerNorm.add(ULPFUZZ_UP_TO_F32(cuda_rms_norm), {"rms_norm", kTree, declare_rows}),
    kLayerNorm.add(ULPFUZZ_UP_TO_F32(cuda_layer_norm_backward, Variance::two_pass),
                   {"layer_norm_backward", kColumns, declare_columns_too}),
    kLayerNorm.add(ULPFUZZ_UP_TO_F32(cuda_rms_norm_backward),
                   {"rms_norm_backward", "the weights' gradients without atomics", declare_columns_too}),

    kElementwise.add(ULPFUZZ_UP_TO_F32(cuda_activation_backward, Function::relu), {"relu_backward", kPacks}),
    kElementwise.add(ULPFUZZ_UP_TO_F32(cuda_activation_backward, Function::sigmoid),
                     {"sigmoid_backward", kPacks}),
    kElementwise.add(ULPFUZZ_UP_TO_F32(cuda_activation_backward, Function::tanh), {"tanh_backward", kPacks}),
    kElementwise.add(ULPFUZZ_UP_TO_F32(cuda_activation_backward, Function::gelu), {"gelu_backward", kPacks}),
    kElementwise.add(ULPFUZZ_UP_TO_F32(cuda_activation_backward, Function::silu), {"silu_backward", kPacks}),
    kElementwise.add(ULPFUZZ_UP_TO_F32(cuda_gated, Function::silu), {"swiglu", kPacks}),
    kElementwise.add(ULPFUZZ_UP_TO_F32(cuda_gated_backward, Function::silu), {"swiglu_backward", kPacks}),
    kElementwise.add(ULPFUZZ_UP_TO_F32(cuda_activation_backward, Function::gelu_tanh),
                     {"gelu_tanh_backward", kPacks}),
    kElementwise.add(ULPFUZZ_UP_TO_F32(cuda_gated, Function::gelu_tanh), {"geglu", kPacks}),
    kElementwise.add(ULPFUZZ_UP_TO_F32(cuda_gated_backward, Function::gelu_tanh), {"geglu_backward", kPacks}),
    kElementwise.add(ULPFUZZ_UP_TO_F32(cuda_sgd), {"sgd", kPacks}),
    kElementwise.add(ULPFUZZ_UP_TO_F32(cuda_adam), {"adam", kPacks}),
};

}  // namespace
}  // namespace ulpfuzz::api
