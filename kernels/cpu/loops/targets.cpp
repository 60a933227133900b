// Plain loops, for every op that the C library leaves out.
#include <algorithm>
#include <bit>

#include "kernels/common/attention_target.hpp"
#include "kernels/common/kernel_family.hpp"
#include "kernels/common/window_settings.hpp"
#include "kernels/cpu/loops/attention_call.hpp"
#include "kernels/cpu/loops/batch_norm_call.hpp"
#include "kernels/cpu/loops/conv2d_call.hpp"
#include "kernels/cpu/loops/cross_entropy_call.hpp"
#include "kernels/cpu/loops/elementwise_call.hpp"
#include "kernels/cpu/loops/layer_norm_call.hpp"
#include "kernels/cpu/loops/matmul_call.hpp"
#include "kernels/cpu/loops/pool2d_call.hpp"
#include "kernels/cpu/loops/reductions_call.hpp"
#include "kernels/cpu/loops/softmax_call.hpp"

namespace ulpfuzz::api {
namespace {

constexpr const char* kMatmulText =
#include "kernels/cpu/loops/matmul_call.hpp.text"
    ;
constexpr const char* kReductionsText =
#include "kernels/cpu/loops/reductions_call.hpp.text"
    ;
constexpr const char* kSoftmaxText =
#include "kernels/cpu/loops/softmax_call.hpp.text"
    ;
constexpr const char* kCrossEntropyText =
#include "kernels/cpu/loops/cross_entropy_call.hpp.text"
    ;
constexpr const char* kLayerNormText =
#include "kernels/cpu/loops/layer_norm_call.hpp.text"
    ;
constexpr const char* kBatchNormText =
#include "kernels/cpu/loops/batch_norm_call.hpp.text"
    ;
constexpr const char* kAttentionText =
#include "kernels/cpu/loops/attention_call.hpp.text"
    ;
constexpr const char* kElementwiseText =
#include "kernels/cpu/loops/elementwise_call.hpp.text"
    ;
constexpr const char* kConvolutionText =
#include "kernels/cpu/loops/conv2d_call.hpp.text"
    ;
constexpr const char* kPoolingText =
#include "kernels/cpu/loops/pool2d_call.hpp.text"
    ;

Index row_length(const Call& call) { return call.dim("cols"); }
Index longer_side(const Call& call) { return std::max(call.dim("rows"), call.dim("cols")); }
Index channel_size(const Call& call) { return call.dim("n") * call.dim("h") * call.dim("w"); }
Index longest_attention_axis(const Call& call) {
  return std::max({call.dim("queries"), call.dim("keys"), call.dim("head_dim")});
}

// The limits are glibc's, for the functions that a kernel calls.
auto ulp_limit(double limit) {
  return [limit](const Call& /*call*/, Plan& plan) { plan.contract.ulp_limit = limit; };
}

auto pairwise(Index (*longest_sum)(const Call&)) {
  return [longest_sum](const Call& call, Plan& plan) {
    plan.contract.ulp_limit = 1;
    plan.contract.summation_depth =
        static_cast<Index>(std::bit_width(static_cast<std::uint64_t>(longest_sum(call)))) + 1;
  };
}

template <bool kIsAverage>
Arguments pooling(const Call& call) {
  const auto settings = pooling_settings(call, kIsAverage);
  return {op_arguments(call).operands, {settings.begin(), settings.end()}};
}

constexpr KernelFamily kLoops{"cpu", ULPFUZZ_CPU};
constexpr const char* kPlain = "plain loops";
constexpr const char* kInOrder = "plain loops, in order";
constexpr const char* kPairwise = "plain loops, summing pairwise";
constexpr const char* kTwoPasses = "plain loops, with two passes for the variance";
constexpr const char* kShifted = "plain loops, subtracting the row's maximum";

const Registration kTargets[] = {
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_matmul), {"matmul", "plain loops, summing in order", kMatmulText}),

    kLoops.add(ULPFUZZ_F32_AND_F64(loops_sum), {"sum", kPairwise, kReductionsText, pairwise(row_length)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_mean), {"mean", kPairwise, kReductionsText, pairwise(row_length)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_max), {"max", kPlain, kReductionsText, ulp_limit(1)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_dot), {"dot", kPairwise, kReductionsText, pairwise(row_length)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_norm), {"norm", kPairwise, kReductionsText, pairwise(row_length)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_var), {"var", kTwoPasses, kReductionsText, pairwise(row_length)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_std), {"std", kTwoPasses, kReductionsText, pairwise(row_length)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_cumsum),
               {"cumsum", kPairwise, kReductionsText, pairwise(row_length)}),

    kLoops.add(ULPFUZZ_F32_AND_F64(loops_softmax), {"softmax", kShifted, kSoftmaxText, pairwise(row_length)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_log_softmax),
               {"log_softmax", kShifted, kSoftmaxText, pairwise(row_length)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_logsumexp),
               {"logsumexp", kShifted, kSoftmaxText, pairwise(row_length)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_softmax_backward),
               {"softmax_backward", kShifted, kSoftmaxText, pairwise(row_length)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_log_softmax_backward),
               {"log_softmax_backward", kShifted, kSoftmaxText, pairwise(row_length)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_logsumexp_backward),
               {"logsumexp_backward", kShifted, kSoftmaxText, pairwise(row_length)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_cross_entropy),
               {"cross_entropy", kShifted, kCrossEntropyText, pairwise(longer_side)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_cross_entropy_backward),
               {"cross_entropy_backward", kShifted, kCrossEntropyText, pairwise(row_length)}),

    kLoops.add(ULPFUZZ_F32_AND_F64(loops_layer_norm),
               {"layer_norm", kTwoPasses, kLayerNormText, pairwise(row_length)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_layer_norm_backward),
               {"layer_norm_backward", kTwoPasses, kLayerNormText, pairwise(longer_side)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_rms_norm),
               {"rms_norm", kPairwise, kLayerNormText, pairwise(row_length)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_rms_norm_backward),
               {"rms_norm_backward", kPairwise, kLayerNormText, pairwise(longer_side)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_batch_norm),
               {"batch_norm", kTwoPasses, kBatchNormText, pairwise(channel_size)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_batch_norm_backward),
               {"batch_norm_backward", kTwoPasses, kBatchNormText, pairwise(channel_size)}),

    kLoops.add(ULPFUZZ_F32_AND_F64(loops_scaled_dot_product_attention),
               {"scaled_dot_product_attention", kShifted, kAttentionText, pairwise(longest_attention_axis),
                attention_arguments, with_bool_masks({"f32", "f64"}, 3, 1)}),
    kLoops.add(
        ULPFUZZ_F32_AND_F64(loops_scaled_dot_product_attention_backward),
        {"scaled_dot_product_attention_backward", kShifted, kAttentionText, pairwise(longest_attention_axis),
         attention_arguments, with_bool_masks({"f32", "f64"}, 4, 3)}),

    kLoops.add(ULPFUZZ_F32_AND_F64(loops_activation_backward, Activation::relu),
               {"relu_backward", kPlain, kElementwiseText, ulp_limit(0)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_activation_backward, Activation::sigmoid),
               {"sigmoid_backward", kPlain, kElementwiseText, ulp_limit(1)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_activation_backward, Activation::tanh),
               {"tanh_backward", kPlain, kElementwiseText, ulp_limit(2)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_activation_backward, Activation::gelu),
               {"gelu_backward", kPlain, kElementwiseText, ulp_limit(1)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_sgd), {"sgd", kPlain, kElementwiseText, ulp_limit(1)}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_adam), {"adam", kPlain, kElementwiseText, ulp_limit(1)}),

    kLoops.add(ULPFUZZ_F32_AND_F64(loops_conv2d), {"conv2d", kInOrder, kConvolutionText}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_conv2d_backward_data),
               {"conv2d_backward_data", kInOrder, kConvolutionText}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_conv2d_backward_filter),
               {"conv2d_backward_filter", kInOrder, kConvolutionText}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_max_pool2d),
               {"max_pool2d", kInOrder, kPoolingText, {}, pooling<false>}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_max_pool2d_backward),
               {"max_pool2d_backward", kInOrder, kPoolingText, {}, pooling<false>}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_avg_pool2d),
               {"avg_pool2d", kInOrder, kPoolingText, {}, pooling<true>}),
    kLoops.add(ULPFUZZ_F32_AND_F64(loops_avg_pool2d_backward),
               {"avg_pool2d_backward", kInOrder, kPoolingText, {}, pooling<true>}),
};

}  // namespace
}  // namespace ulpfuzz::api
