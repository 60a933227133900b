// Every planted bug, with the kind of defect that it must be found as on either device.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/support/campaigns.hpp"

namespace ulpfuzz::test {

// It needs a giant, which only a search on a GPU with room makes. Its tests are its own.
constexpr const char* kNeedsAGiant = "relu.index_32_bit";

// `device` is "cpu" or "cuda". A search ends at its first defect, so `runs` is only a limit.
inline std::vector<PlantedBug> planted_bugs(const std::string& device) {
  std::vector<PlantedBug> bugs{
      {"adam.eps_in_half", "nonfinite"},
      {"batch_norm.one_pass", "wrong"},
      {"cross_entropy.log_of_underflow", "nonfinite"},
      {"cross_entropy_backward.divides_by_probability", "nonfinite"},
      {"cumsum.drops_carry", "wrong"},
      {"dot.half_products", "wrong"},
      {"geglu_backward.erf_slope", "wrong"},
      {"gelu_tanh.exp_overflows", "nonfinite"},
      {"group_norm.first_weights", "wrong"},
      {"layer_norm.eps_outside_root", "wrong"},
      {"matmul.dirty_workspace", "memory"},
      {"matmul.drops_tail", "wrong"},
      {"matmul.fragile_rows", "wrong"},
      {"matmul.ignores_transpose", "wrong"},
      {"matmul.reads_c", "memory"},
      {"matmul.row_limit", "wrong"},
      {"matmul.split_by_rows", "batch-dependent"},
      {"matmul.tf32", "wrong"},
      {"matmul.truncates", "wrong"},
      {"matmul.unordered", "nondeterministic"},
      {"max.swallows_nan", "nonfinite"},
      {"mean.drops_tile", "wrong"},
      {"pow.exp_log", "nonfinite"},
      {"relu.assumes_alignment", "crash"},
      {"relu.clobbers_input", "memory"},
      {"relu.endless", "hang"},
      {"relu.illegal_address", "crash"},
      {"relu.loads_whole_tiles", "crash"},
      {"relu.past_end", "memory"},
      {"relu.skips_tail", "memory"},
      {"relu.swallows_nan", "nonfinite"},
      {"rms_norm.truncates_output", "wrong"},
      {"rope.position_of_row", "wrong"},
      {"rope.rereads_input", "wrong"},
      {"scaled_dot_product_attention.causal_tile", "wrong"},
      {"silu_backward.from_output", "nonfinite"},
      {"softmax.no_maximum", "nonfinite"},
      {"sum.half_accumulator", "wrong"},
      {"sum.missing_barrier", "nondeterministic"},
      {"swiglu.shared_stride", "wrong"},
      {"var.one_pass", "wrong"},
  };
  std::map<std::string, std::string> smallest{
      {"matmul.drops_tail", R"({"batch":1,"m":1,"n":1,"k":4097})"},
      {"matmul.fragile_rows", R"({"batch":1,"m":2097153,"n":1,"k":1})"},
      {"matmul.row_limit", R"({"batch":1,"m":2097121,"n":1,"k":1})"},
      {"pow.exp_log", R"({"rows":1,"cols":1})"},
      {"relu.endless", R"({"rows":1,"cols":65})"},
      {"relu.illegal_address", R"({"rows":1,"cols":65})"},
      {"relu.swallows_nan", R"({"rows":1,"cols":1})"},
  };
  for (PlantedBug& bug : bugs) {
    bug.smallest = smallest[bug.target];
    // Other seeds take up to five times as long.
    if (device == "cpu" && bug.target == "matmul.fragile_rows") bug.seed = 3;
    bug.target = "planted." + device + "." + bug.target;
    bug.runs = device == "cpu" ? 50'000 : 500'000;
  }
  return bugs;
}

}  // namespace ulpfuzz::test
