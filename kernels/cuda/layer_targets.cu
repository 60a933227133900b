// Our own kernels for RoPE and group norm. They are plain rather than fast.
#include "kernels/cuda/group_norm_call.cuh"
#include "kernels/cuda/own_target.cuh"
#include "kernels/cuda/rope_call.cuh"

namespace ulpfuzz::api {
namespace {

constexpr KernelGroup kRope = cuda_kernels(
#include "kernels/cuda/rope_call.cuh.text"
);
constexpr KernelGroup kGroupNorm = cuda_kernels(
#include "kernels/cuda/group_norm_call.cuh.text"
);

Index groups_of(const Call& call) { return static_cast<Index>(call.attribute("groups")); }

// A longer sum would keep its one block past the deadline.
void require_short_sum(Index planes, const Call& call) {
  const double area = static_cast<double>(call.dim("h")) * static_cast<double>(call.dim("w"));
  require(static_cast<double>(planes) * area <= 0x1p25, "one block sums at most 2^25 terms");
}
void require_short_groups(const Call& call) { require_short_sum(call.dim("c") / groups_of(call), call); }
void require_short_channels_too(const Call& call) {
  require_short_groups(call);
  require_short_sum(call.dim("n"), call);
}

void declare_scales(const Call& call, Plan& plan) {
  plan.workspace_bytes = group_count(call.view("x"), groups_of(call)) * Index{sizeof(GroupScale<double>)};
}

const Registration kTargets[] = {
    kRope.add(ULPFUZZ_UP_TO_F32(cuda_rope), {"rope", "a thread for each pair, computed in f32"}),
    kGroupNorm.add(ULPFUZZ_UP_TO_F32(cuda_group_norm), {.name = "group_norm",
                                                        .summary = "a block for each group, computed in f64",
                                                        .supports = require_short_groups}),
    kGroupNorm.add(ULPFUZZ_UP_TO_F32(cuda_group_norm_backward),
                   {.name = "group_norm_backward",
                    .summary = "a block for each group and then for each channel, computed in f64",
                    .declare = declare_scales,
                    .supports = require_short_channels_too}),
};

}  // namespace
}  // namespace ulpfuzz::api
