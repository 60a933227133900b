#include "kernels/common/attention_target.hpp"
#include "kernels/cuda/attention_call.cuh"
#include "kernels/cuda/own_target.cuh"

namespace ulpfuzz::api {
namespace {

constexpr KernelGroup kAttention = cuda_kernels(
#include "kernels/cuda/attention_call.cuh.text"
);

void supports(const Call& call) {
  require(call.dim("head_dim") <= kLargestHead, "head_dim is at most 256");
  require(call.tensor("value").shape[3] <= kLargestHead, "value_head_dim is at most 256");
}

void declare_forward(const Call& call, Plan& plan) {
  const Index longest = std::max(call.dim("queries"), call.dim("keys"));
  const Index span = Attention::span_of(longest);
  // Within a tile, within a span, and over the spans, which for a shorter axis are no more than a span's
  // tiles.
  plan.contract.summation_depth = kTileRows + 2 * (span / kTileRows);
}

void declare_backward(const Call& call, Plan& plan) {
  declare_forward(call, plan);
  // A key's gradient goes over the spans of each query head in its group.
  plan.contract.summation_depth += (static_cast<Index>(call.attribute("heads_per_kv")) - 1) *
                                   (Attention::span_of(call.dim("queries")) / kTileRows);
  plan.workspace_bytes =
      call.dim("batch") * call.dim("heads") * call.dim("queries") * static_cast<Index>(sizeof(QuerySummary));
}

const Registration kTargets[] = {
    kAttention.add(ULPFUZZ_UP_TO_F32(cuda_attention),
                   attention_kernel({.name = "scaled_dot_product_attention",
                                     .summary = "tiles in shared memory, with an online softmax",
                                     .declare = declare_forward,
                                     .dtypes = {"f32", "f16", "bf16"},
                                     .supports = supports})),
    kAttention.add(ULPFUZZ_UP_TO_F32(cuda_attention_backward),
                   attention_kernel({.name = "scaled_dot_product_attention_backward",
                                     .summary = "recomputes the scores tile by tile, without atomics",
                                     .declare = declare_backward,
                                     .dtypes = {"f32", "f16", "bf16"},
                                     .supports = supports})),
};

}  // namespace
}  // namespace ulpfuzz::api
