#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "findings/finding.hpp"
#include "fuzz/pipeline/pipeline_check.hpp"
#include "tests/gpu/gpu_fixture.hpp"
#include "tests/support/campaigns.hpp"

namespace ulpfuzz::test {
namespace {

class GpuPipeline : public Gpu {
 protected:
  void SetUp() override {
    Gpu::SetUp();
    if (!IsSkipped() && !has_module("cudnn")) GTEST_SKIP() << "no cuDNN";
  }

  static Outcome check_corpus_case(const std::string& name) {
    const Case test_case = read_case(corpus_folder() / "cuda" / name);
    return Checker().check(harness_for(test_case.target), test_case, Effort::thorough);
  }
};

TEST_F(GpuPipeline, EveryDtypePassesItsDefaultCase) {
  for (const Target* target : match_targets("pipeline.cuda.*")) {
    for (const std::string& dtype : target->dtypes)
      expect_no_defect(target->name, R"("dims": {"steps": 1}, "dtype": ")" + dtype + "\"");
  }
}

TEST_F(GpuPipeline, AdamMagnifiesTheNoiseOfCudnnsFilterGradient) {
  const Outcome outcome = check_corpus_case("nondeterministic/pipeline-conv-bn.json");
  ASSERT_THAT(labels(outcome.violations),
              testing::ElementsAre("nondeterministic/hazard/cudnn.conv2d_backward_filter.bits"));
  const std::vector<Drift>& drifts = outcome.violations[0].stage->drifts;
  ASSERT_EQ(drifts.size(), 2);
  EXPECT_GT(drifts[0].difference, 100 * drifts[1].difference);
}

TEST_F(GpuPipeline, ADeterministicAlgorithmRepeatsBitForBit) {
  const Outcome outcome = check_corpus_case("pass/pipeline-conv-bn.json");
  EXPECT_EQ(outcome.status, Status::judged) << outcome.reason;
  EXPECT_THAT(labels(outcome.violations), testing::IsEmpty());
}

TEST_F(GpuPipeline, ReportDIsFoundInCudnnsBackwardPass) {
  const Json results = scratch.ulpfuzz("fuzz pipeline.cuda.conv_bn --seed 1 --runs 600 --json").json();
  std::vector<std::string> diverging;
  for (const Json& finding : results.at("findings")) {
    if (finding.at("kind") == "nondeterministic") diverging.push_back(finding.at("stage").at("target"));
  }
  EXPECT_THAT(diverging, testing::Contains(testing::StartsWith("cudnn.conv2d_backward_")));
}

TEST_F(GpuPipeline, ReportsAAndEAreFoundOnTheirTwins) {
  expect_found({"planted.cuda.pipeline.mlp.row_limit", "wrong", "defect", 50'000});
  expect_found({"planted.cuda.pipeline.classifier.log_of_underflow", "nonfinite"});
  expect_found({"planted.cuda.pipeline.classifier.divides_by_probability", "nonfinite"});
}

}  // namespace
}  // namespace ulpfuzz::test
