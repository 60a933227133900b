// Our own CUDA kernels, CUB and the planted bugs.
#include "tests/gpu/gpu_fixture.hpp"
#include "tests/support/planted_bugs.hpp"

namespace ulpfuzz::test {
namespace {

// One thread, a warp, a block and many blocks for a row, each with a ragged end.
TEST_F(Gpu, RowKernelsAreRightForEveryKindOfTeam) {
  for (const Target* target : match_targets("cuda.*")) {
    if (find_op(target->op).schema().dims.back().name != "cols" || target->name.ends_with(".fast")) continue;
    for (const char* dims : {R"({"rows": 301, "cols": 3})", R"({"rows": 11, "cols": 509})",
                             R"({"rows": 3, "cols": 1031})", R"({"rows": 2, "cols": 33001})"}) {
      const Outcome outcome = check_here(R"({"target": ")" + target->name + R"(", "dims": )" + dims + "}");
      EXPECT_EQ(outcome.status, Status::judged) << target->name << " " << dims;
      EXPECT_FALSE(outcome.has_defect()) << target->name << " " << dims;
    }
  }
}

TEST_F(Gpu, AttentionIsRightOverManyTilesAndForTheLargestHead) {
  for (const std::string direction : {"", "_backward"}) {
    for (const std::string causal : {"0", "1"}) {
      expect_no_defect("cuda.scaled_dot_product_attention" + direction,
                       R"("dims": {"heads": 2, "queries": 150, "keys": 133, "head_dim": 256},
                          "attributes": {"is_causal": )" +
                           causal + "}");
    }
  }
}

TEST_F(Gpu, AttentionIsRightWithEachOfItsFeatures) {
  for (const std::string direction : {"", "_backward"}) {
    const std::string target = "cuda.scaled_dot_product_attention" + direction;
    const std::string dims = R"("dims": {"heads": 6, "queries": 70, "keys": 133, "head_dim": 40}, )";
    for (
        const char* fields :
        {R"("attributes": {"heads_per_kv": 3, "is_causal": 1})", R"("attributes": {"value_head_dim": 24})",
         R"("attributes": {"value_head_dim": 128, "heads_per_kv": 6})",
         R"("attributes": {"is_causal": 1, "bottom_right": 1, "window_left": 33})",
         R"("attributes": {"window_right": 5, "soft_cap": 5})",
         R"("dtype": "bf16", "operands": {"attn_mask": {"dtype": "f32"}})",
         R"("operands": {"cu_seqlens_q": {"values": [0, 1, 1, 70]}, "cu_seqlens_k": {"values": [0, 40, 41, 133]}})"})
      expect_no_defect(target, dims + fields);
  }
  expect_no_defect("cuda.scaled_dot_product_attention", R"("dtype": "f16", "operands": {"logsumexp": {}})");
}

TEST_F(Gpu, CubIsClean) { expect_clean("'cub.*'", 10'000); }

class GpuPlanted : public Gpu, public testing::WithParamInterface<PlantedBug> {};

TEST_P(GpuPlanted, IsFoundAndReplays) { expect_found(GetParam()); }

INSTANTIATE_TEST_SUITE_P(Cuda, GpuPlanted, testing::ValuesIn(planted_bugs("cuda")), test_name);

}  // namespace
}  // namespace ulpfuzz::test
