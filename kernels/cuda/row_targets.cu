// Our own kernels for the ops on rows: reductions, softmax and its kin, normalisation and elementwise steps.
#include "kernels/cuda/elementwise_call.cuh"
#include "kernels/cuda/layer_norm_call.cuh"
#include "kernels/cuda/own_target.cuh"
#include "kernels/cuda/softmax_call.cuh"

namespace ulpfuzz::api {
namespace {

// Each header's text follows that of the headers that it uses.
// clang-format off
constexpr const char* kReductionsText =
#include "kernels/common/scalar_math_call.hpp.text"
#include "kernels/cuda/rows_call.cuh.text"
#include "kernels/cuda/held_rows_call.cuh.text"
#include "kernels/cuda/reductions_call.cuh.text"
    ;
const std::string kSoftmaxText = std::string(kReductionsText) +
#include "kernels/common/cross_entropy_call.hpp.text"
#include "kernels/cuda/softmax_call.cuh.text"
    ;
const std::string kLayerNormText = std::string(kReductionsText) +
#include "kernels/cuda/layer_norm_call.cuh.text"
    ;
constexpr const char* kElementwiseText =
#include "kernels/common/gradients_call.hpp.text"
#include "kernels/common/optimizer_steps_call.hpp.text"
#include "kernels/cuda/rows_call.cuh.text"
#include "kernels/cuda/elementwise_call.cuh.text"
    ;
// clang-format on

Split split_for(const Call& call, Walk walk) {
  return {call.dim("rows"), call.dim("cols"), 16 / element_bytes(call.dtype("x")), walk};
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

const Arguments kUnary{"x", "out", "workspace"};
const Arguments kVariance{"x", "out", "correction", "workspace"};
const Arguments kBackward{"grad_out", "x", "grad_x", "workspace"};
const Arguments kLayerNorm{"x", "weight", "bias", "out", "eps", "workspace"};
const Arguments kGradient{"grad_out", "x", "grad_x"};
constexpr const char* kTree = "a tree of additions, over many blocks for a long row";
constexpr const char* kTwoPass = "the mean first, and then the squared deviations";
constexpr const char* kWelford = "one pass, with Welford's updates";
constexpr const char* kOnline = "one pass for the maximum and the sum, rescaling as it goes";
constexpr const char* kColumns = "two passes for the variance; the weights' gradients without atomics";
constexpr const char* kPacks = "16 bytes at a time, computed in f32";

// clang-format off
const Registration kTargets[] = {
    add(ULPFUZZ_UP_TO_F64(cuda_sum), {"sum.tree", kTree, kReductionsText, kUnary, declare_once}),
    add(ULPFUZZ_UP_TO_F64(cuda_atomic_sum),
        {"sum.atomic", "each block adds its part atomically", kReductionsText, kUnary, declare_atomic}),
    add(ULPFUZZ_UP_TO_F64(cuda_mean), {"mean", kTree, kReductionsText, kUnary, declare_once}),
    add(ULPFUZZ_UP_TO_F64(cuda_max), {"max", "a tree that keeps NaN", kReductionsText, kUnary, declare_once}),
    add(ULPFUZZ_UP_TO_F64(cuda_dot),
        {"dot", kTree, kReductionsText, {"x", "y", "out", "workspace"}, declare_once}),
    add(ULPFUZZ_UP_TO_F64(cuda_norm),
        {"norm", "a tree, with no scaling", kReductionsText, {"x", "out", "p", "workspace"}, declare_once}),
    add(ULPFUZZ_UP_TO_F64(cuda_var, Variance::two_pass, false),
        {"var.two_pass", kTwoPass, kReductionsText, kVariance, declare_rows}),
    add(ULPFUZZ_UP_TO_F64(cuda_var, Variance::welford, false),
        {"var.welford", kWelford, kReductionsText, kVariance, declare_rows}),
    add(ULPFUZZ_UP_TO_F64(cuda_var, Variance::two_pass, true),
        {"std.two_pass", kTwoPass, kReductionsText, kVariance, declare_rows}),
    add(ULPFUZZ_UP_TO_F64(cuda_var, Variance::welford, true),
        {"std.welford", kWelford, kReductionsText, kVariance, declare_rows}),
    add(ULPFUZZ_UP_TO_F64(cuda_cumsum),
        {"cumsum", "the parts' totals, and then a scan of each part", kReductionsText, kUnary, declare_scan}),

    add(ULPFUZZ_UP_TO_F32(cuda_softmax, Passes::three),
        {"softmax.three_pass", "the maximum, the sum, and the result", kSoftmaxText, kUnary, declare_rows}),
    add(ULPFUZZ_UP_TO_F32(cuda_softmax, Passes::online),
        {"softmax.online", kOnline, kSoftmaxText, kUnary, declare_rows}),
    add(ULPFUZZ_UP_TO_F32(cuda_log_softmax, Result::per_element),
        {"log_softmax", kOnline, kSoftmaxText, kUnary, declare_rows}),
    add(ULPFUZZ_UP_TO_F32(cuda_log_softmax, Result::per_row),
        {"logsumexp", kOnline, kSoftmaxText, kUnary, declare_rows}),
    add(ULPFUZZ_UP_TO_F32(cuda_softmax_backward, Forward::softmax),
        {"softmax_backward", kOnline, kSoftmaxText, kBackward, declare_rows}),
    add(ULPFUZZ_UP_TO_F32(cuda_softmax_backward, Forward::log_softmax),
        {"log_softmax_backward", kOnline, kSoftmaxText, kBackward, declare_rows}),
    add(ULPFUZZ_UP_TO_F32(cuda_logsumexp_backward),
        {"logsumexp_backward", kOnline, kSoftmaxText, kBackward, declare_rows}),
    add(ULPFUZZ_UP_TO_F32(cuda_cross_entropy),
        {"cross_entropy", kOnline, kSoftmaxText,
         {"x", "target", "out", "reduction", "label_smoothing", "ignore_index", "workspace"}, declare_loss}),
    add(ULPFUZZ_UP_TO_F32(cuda_cross_entropy_backward),
        {"cross_entropy_backward", kOnline, kSoftmaxText,
         {"grad_out", "x", "target", "grad_x", "reduction", "label_smoothing", "ignore_index", "workspace"},
         declare_loss}),

    add(ULPFUZZ_UP_TO_F32(cuda_layer_norm, Variance::two_pass),
        {"layer_norm.two_pass", kTwoPass, kLayerNormText, kLayerNorm, declare_rows}),
    add(ULPFUZZ_UP_TO_F32(cuda_layer_norm, Variance::welford),
        {"layer_norm.welford", kWelford, kLayerNormText, kLayerNorm, declare_rows}),
    add(ULPFUZZ_UP_TO_F32(cuda_rms_norm),
        {"rms_norm", kTree, kLayerNormText, {"x", "weight", "out", "eps", "workspace"}, declare_rows}),
    add(ULPFUZZ_UP_TO_F32(cuda_layer_norm_backward, Variance::two_pass),
        {"layer_norm_backward", kColumns, kLayerNormText,
         {"grad_out", "x", "weight", "grad_x", "grad_weight", "grad_bias", "eps", "workspace"},
         declare_columns_too}),
    add(ULPFUZZ_UP_TO_F32(cuda_rms_norm_backward),
        {"rms_norm_backward", "the weights' gradients without atomics", kLayerNormText,
         {"grad_out", "x", "weight", "grad_x", "grad_weight", "eps", "workspace"}, declare_columns_too}),

    add(ULPFUZZ_UP_TO_F32(cuda_activation_backward, Activation::relu),
        {"relu_backward", kPacks, kElementwiseText, kGradient}),
    add(ULPFUZZ_UP_TO_F32(cuda_activation_backward, Activation::sigmoid),
        {"sigmoid_backward", kPacks, kElementwiseText, kGradient}),
    add(ULPFUZZ_UP_TO_F32(cuda_activation_backward, Activation::tanh),
        {"tanh_backward", kPacks, kElementwiseText, kGradient}),
    add(ULPFUZZ_UP_TO_F32(cuda_activation_backward, Activation::gelu),
        {"gelu_backward", kPacks, kElementwiseText, kGradient}),
    add(ULPFUZZ_UP_TO_F32(cuda_sgd),
        {"sgd", kPacks, kElementwiseText,
         {"param", "grad", "momentum_buffer", "lr", "momentum", "dampening", "weight_decay", "nesterov"}}),
    add(ULPFUZZ_UP_TO_F32(cuda_adam),
        {"adam", kPacks, kElementwiseText,
         {"param", "grad", "exp_avg", "exp_avg_sq", "lr", "beta1", "beta2", "eps", "weight_decay",
          "decoupled_weight_decay", "step"}}),
};
// clang-format on

}  // namespace
}  // namespace ulpfuzz::api
