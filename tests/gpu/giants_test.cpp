#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "check/checker.hpp"
#include "core/case_json.hpp"
#include "fuzz/search/giants.hpp"
#include "tests/gpu/gpu_fixture.hpp"
#include "tests/support/residency.hpp"

namespace ulpfuzz::test {
namespace {

class GpuWithRoom : public Gpu {
 protected:
  void SetUp() override {
    Gpu::SetUp();
    if (!IsSkipped() && device(DeviceKind::gpu).info().memory < Index{40} << 30)
      GTEST_SKIP() << "it needs 40 GiB";
  }
};

TEST_F(Gpu, TilesGiveTheSameOutcomesAsHostMemory) {
  expect_same_outcomes_in_tiles("cuda.*", 4);
  const std::string symptoms = expect_same_outcomes_in_tiles("planted.cuda.*", 16);
  for (const char* symptom : {"guard", "input", "unwritten", "workspace", "outside-budget "})
    EXPECT_THAT(symptoms, testing::HasSubstr(symptom));
}

TEST_F(GpuWithRoom, OurOwnKernelsReachPast32Bits) {
  Random random(1);
  Checker checker;
  Index judged = 0;
  for (const Target* target : match_targets("cuda.*")) {
    const std::optional<Case> test_case =
        draw_giant(harness_for(target->name), Giant::sparse, true, {20e9, 1e9, 1}, random);
    if (!test_case) continue;
    const Outcome outcome = checker.check(harness_for(test_case->target), *test_case, Effort::search);
    EXPECT_FALSE(outcome.has_defect()) << to_json(*test_case) << to_json(outcome);
    judged += outcome.status == Status::judged ? 1 : 0;
  }
  EXPECT_GT(judged, 40);
}

TEST_F(GpuWithRoom, EveryRowOfADenseGiantIsJudged) {
  const Ran ran = scratch.ulpfuzz("check cuda.max --dtype f16 --dims rows=2^22+64,cols=1024 --json");
  ASSERT_EQ(ran.status, 0) << ran.err << ran.out;
  EXPECT_EQ(ran.json().at("elements"), (1 << 22) + 64);
  EXPECT_EQ(ran.json().at("undecided"), 0);
}

TEST_F(GpuWithRoom, ASearchFindsThe32BitIndex) {
  const Ran ran =
      scratch.ulpfuzz("fuzz planted.cuda.relu.index_32_bit --seed 1 --runs 1M --stop-at-defect --json");
  ASSERT_EQ(ran.status, 1) << ran.err;
  EXPECT_TRUE(is_giant(harness_for("planted.cuda.relu.index_32_bit"),
                       case_from_json(ran.json().at("findings").at(0).at("case"))));
}

}  // namespace
}  // namespace ulpfuzz::test
