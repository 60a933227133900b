// A planted target is a working kernel with one realistic mistake, to prove that ulpfuzz finds it.
// This is their table. Each device compiles it after its own faults_call header, which has all the kernels.
#pragma once

#include "kernels/common/op_arguments.hpp"

namespace ulpfuzz::api {

struct Mistake {
  std::string op;
  std::string variant;
  std::string summary;
  std::uint32_t layouts = ULPFUZZ_ANY_LAYOUT;
  std::string dtype = "f32";
  std::function<void(const Call&, Plan&)> declare = {};  // a contract or a workspace
  void (*supports)(const Call&) = nullptr;
  std::vector<std::string> in_place = {};
  Arguments (*arguments)(const Call&) = op_arguments;
};

// Attention's arguments, without those of the features that a target must opt in to.
inline Arguments plain_attention_arguments(const Call& call) {
  return {{"query", "key", "value", "attn_mask", "out"},
          {call.attribute("is_causal"), call.attribute("scale")}};
}

// Declares a workspace with the shape of these dims.
inline auto float_workspace(const std::vector<std::string>& dims) {
  return [dims](const Call& call, Plan& plan) {
    plan.workspace_bytes = sizeof(float);
    for (const std::string& dim : dims) plan.workspace_bytes *= call.dim(dim);
  };
}

struct PlantedTargets {
  PlantedTargets(ulpfuzz_device device, const char* text, const char* flags) {
    constexpr std::uint32_t kAny = ULPFUZZ_ANY_LAYOUT;
    constexpr std::uint32_t kContiguous = 0;
    const std::string family = device == ULPFUZZ_CUDA ? "planted.cuda." : "planted.cpu.";
    const auto plant = [&](auto* function, const Mistake& mistake) {
      const auto prepare = [=](const Call& call, Plan& plan) {
        if (mistake.declare) mistake.declare(call, plan);
        invoke_in_order(plan, function, {mistake.variant + "_" + mistake.op, text, flags},
                        mistake.arguments(call));
      };
      const Registration registration(Target{.name = family + mistake.op + "." + mistake.variant,
                                             .op = mistake.op,
                                             .summary = "planted bug: " + mistake.summary,
                                             .device = device,
                                             .dtypes = {mistake.dtype},
                                             .layouts = mistake.layouts,
                                             .supports = mistake.supports,
                                             .prepare = prepare,
                                             .in_place = mistake.in_place});
    };

    plant(row_limit_matmul, {"matmul", "row_limit", "stops at 65,535 blocks of 32 rows"});
    plant(fragile_rows_matmul, {"matmul", "fragile_rows", "above 2^21 rows, loses a last tile of one row"});
    plant(reads_c_matmul, {"matmul", "reads_c", "reads c when beta is 0"});
    plant(drops_tail_matmul, {"matmul", "drops_tail", "a long sum of odd length loses its last term"});
    plant(truncates_matmul, {"matmul", "truncates", "truncates its sums, and says that it rounds"});
    plant(tf32_matmul, {"matmul", "tf32", "cuts its inputs to TF32, and does not say so"});
    plant(ignores_transpose_matmul,
          {"matmul", "ignores_transpose", "reads a transposed b as a plain one", ULPFUZZ_PERMUTED});
    plant(dirty_workspace_matmul, {"matmul", "dirty_workspace", "assumes that the workspace is zero", kAny,
                                   "f32", float_workspace({"batch", "m", "n"})});
    plant(split_by_rows_matmul,
          {"matmul", "split_by_rows", "splits sums when rows are few, and says that it is batch invariant",
           kAny, "f32", [](const Call&, Plan& plan) { plan.contract.batch_invariant = 1; }});
    // Atomic additions in a GPU's global memory flush subnormal numbers.
    const auto flushes = [](const Call&, Plan& plan) { plan.contract.flush_to_zero = 1; };
    plant(unordered_matmul,
          {"matmul", "unordered", "adds partial sums in any order, and says that it repeats", kAny, "f32",
           device == ULPFUZZ_CUDA ? +flushes : nullptr});

    plant(exp_log_pow, {"pow", "exp_log", "computes exp2(y * log2(x)), which is NaN for x < 0", kContiguous});
    plant(swallows_nan_relu, {"relu", "swallows_nan", "fmax turns NaN into 0", kContiguous});
    plant(skips_tail_relu, {"relu", "skips_tail", "handles whole vectors of 4 only", kContiguous});
    plant(past_end_relu, {"relu", "past_end", "stores a whole vector of 4 at the end", kContiguous});
    plant(loads_whole_tiles_relu,
          {"relu", "loads_whole_tiles", "loads past the end, and drops those values", kContiguous});
    plant(clobbers_input_relu, {"relu", "clobbers_input", "leaves its result in x too", kContiguous});
    plant(illegal_address_relu,
          {"relu", "illegal_address", "faults when a row's last tile has one element", kContiguous});
    plant(endless_relu,
          {"relu", "endless", "never ends when a row's last tile has one element", kContiguous});
    plant(assumes_alignment_relu, {"relu", "assumes_alignment",
                                   "loads vectors from a pointer that may not be aligned", ULPFUZZ_OFFSET});
    plant(index_32_bit_relu, {"relu", "index_32_bit", "its offset into x wraps round at 2^32"});
    plant(exp_overflows_gelu_tanh,
          {"gelu_tanh", "exp_overflows", "gets tanh from an exponential that may overflow", kContiguous});
    plant(from_output_silu_backward,
          {"silu_backward", "from_output", "divides the result by x to get the sigmoid", kContiguous});
    plant(shared_stride_swiglu,
          {"swiglu", "shared_stride", "reads up with the strides of gate", ULPFUZZ_PERMUTED});
    plant(erf_slope_geglu_backward,
          {"geglu_backward", "erf_slope", "takes the slope of the erf form", kContiguous});
    plant(position_of_row_rope,
          {"rope", "position_of_row", "finds a row's position as if heads were the inner axis"});
    plant(rereads_input_rope, {.op = "rope",
                               .variant = "rereads_input",
                               .summary = "in place, reads an element that it has overwritten",
                               .in_place = {"out=x"}});
    plant(eps_in_half_adam, {"adam", "eps_in_half", "keeps eps in f16, where it is 0", kContiguous, "f16"});

    plant(half_accumulator_sum, {"sum", "half_accumulator", "sums in f16, and does not say so", kAny, "f16"});
    plant(missing_barrier_sum,
          {"sum", "missing_barrier", "reads the other workers' sums without waiting for them"});
    plant(drops_tile_mean, {"mean", "drops_tile", "a long row loses its last, partial tile"});
    plant(swallows_nan_max, {"max", "swallows_nan", "fmax passes over NaN"});
    plant(half_products_dot, {"dot", "half_products", "forms its products in f16", kAny, "f16"});
    plant(one_pass_var, {"var", "one_pass", "subtracts the squared mean from the mean square"});
    plant(drops_carry_cumsum, {"cumsum", "drops_carry", "carries only one tile's total into the next"});

    plant(eps_outside_root_layer_norm, {"layer_norm", "eps_outside_root", "adds eps after the square root"});
    plant(truncates_output_rms_norm,
          {"rms_norm", "truncates_output", "makes bf16 by dropping the low bits", kAny, "bf16"});
    plant(one_pass_batch_norm, {"batch_norm", "one_pass", "subtracts the squared mean from the mean square"});
    plant(first_weights_group_norm,
          {"group_norm", "first_weights", "gives every group the weights of the first"});
    plant(no_maximum_softmax, {"softmax", "no_maximum", "does not subtract the row's maximum"});
    plant(log_of_underflow_cross_entropy,
          {"cross_entropy", "log_of_underflow", "takes the logarithm of a probability that may be 0", kAny,
           "f32", float_workspace({"rows"})});
    plant(divides_by_probability_cross_entropy_backward,
          {"cross_entropy_backward", "divides_by_probability", "divides by a probability that may be 0", kAny,
           "f32", float_workspace({})});
    plant(causal_tile_scaled_dot_product_attention,
          {"scaled_dot_product_attention",
           "causal_tile",
           "a causal query that begins a tile does not see its own key",
           kAny,
           "f32",
           float_workspace({"batch", "heads", "queries", "keys"}),
           [](const Call& call) { require(!call.has("attn_mask"), "it takes no mask"); },
           {},
           plain_attention_arguments});
  }
};

}  // namespace ulpfuzz::api
