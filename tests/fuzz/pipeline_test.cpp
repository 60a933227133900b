#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "core/case_json.hpp"
#include "fuzz/pipeline/pipeline_check.hpp"
#include "fuzz/search/generator.hpp"
#include "minimize/pipeline_cuts.hpp"
#include "tests/support/campaigns.hpp"
#include "tests/support/cases.hpp"
#include "tests/support/command.hpp"

namespace ulpfuzz::test {
namespace {

const Pipeline& pipeline_of(const Case& test_case) {
  return dynamic_cast<const Pipeline&>(harness_for(test_case.target).op());
}

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<double> values_after_training(const Case& test_case, const std::string& name) {
  Checker checker;
  Training training = train(pipeline_of(test_case), test_case, checker).value();
  std::vector<double> values(static_cast<std::size_t>(training.tensor(name).size()));
  training.tensor(name).read(0, values);
  return values;
}

// That of the first step, before any update.
double loss_of(const Case& test_case) {
  const std::optional<SquaredError>& loss = pipeline_of(test_case).network().loss;
  if (!loss) return values_after_training(test_case, "loss").at(0);
  const std::vector<double> output = values_after_training(test_case, loss->output);
  const std::vector<double> wanted = values_after_training(test_case, loss->wanted);
  double sum = 0;
  for (std::size_t i = 0; i < output.size(); ++i) sum += (output[i] - wanted[i]) * (output[i] - wanted[i]);
  return sum / static_cast<double>(output.size());
}

Case small_case(const std::string& network, const std::string& more) {
  const char* dims = network == "mlp" ? R"("rows": 6, "outputs": 2)" : R"("n": 3, "c": 2, "h": 5, "w": 4)";
  return parse_case(R"({"target": "pipeline.cpu.)" + network + R"(", "dtype": "f64", "values": {"scale": -1},
                        "attributes": {"lr": 0.125}, "dims": {"steps": 1, )" +
                    dims + "}" + more + "}");
}

// Every stage could be right and the wires between them wrong.
TEST(Pipeline, AStepOfDescentFollowsTheLossesFiniteDifferences) {
  constexpr double kNudge = 1e-6;
  for (const std::string network : {"mlp", "conv_bn", "classifier"}) {
    const std::string format = network == "mlp" ? "" : R"(, "format": "nhwc")";
    Case test_case = small_case(network, R"(, "options": {"optimizer": "sgd")" + format + "}");
    if (network == "classifier") test_case.operand("loss_scale").literal = {1};
    for (const NetworkTensor& parameter : pipeline_of(test_case).network().parameters) {
      Case frozen = test_case;
      frozen.attribute("lr") = 0;
      const std::vector<double> before = values_after_training(frozen, parameter.name);
      const std::vector<double> after = values_after_training(test_case, parameter.name);
      for (const std::size_t at : {std::size_t{1}, before.size() / 2, before.size() - 2}) {
        const auto loss_at = [&](double change) {
          frozen.operand(parameter.name).literal = before;
          frozen.operand(parameter.name).literal[at] += change;
          return loss_of(frozen);
        };
        const double slope = (loss_at(kNudge) - loss_at(-kNudge)) / (2 * kNudge);
        EXPECT_NE(slope, 0);
        EXPECT_NEAR((before[at] - after[at]) / 0.125, slope, 1e-8) << network << " " << parameter.name << at;
      }
    }
  }
}

TEST(Pipeline, AdamKeepsItsMomentsAndCountsItsSteps) {
  Case test_case = small_case("mlp", R"(, "options": {"optimizer": "adam"})");
  const double first = values_after_training(test_case, "grad_w2").at(3);
  const double between = values_after_training(test_case, "w2").at(3);
  test_case.dim("steps") = 2;
  const double second = values_after_training(test_case, "grad_w2").at(3);
  const double mean = (0.09 * first + 0.1 * second) / (1 - 0.9 * 0.9);
  const double square = (0.000999 * first * first + 0.001 * second * second) / (1 - 0.999 * 0.999);
  EXPECT_NEAR(values_after_training(test_case, "w2").at(3),
              between - 0.125 * mean / (std::sqrt(square) + 1e-8), 1e-12);
}

TEST(Pipeline, NoStageIsBlamedForANanThatItInherited) {
  const std::string text = R"({"target": "pipeline.cpu.mlp",
                               "operands": {"x": {"overrides": [{"at": [3, 1], "value": "nan"}]}}})";
  EXPECT_TRUE(std::isnan(values_after_training(parse_case(text), "w2").at(0)));
  const Outcome outcome = check_here(text);
  EXPECT_EQ(outcome.status, Status::judged);
  EXPECT_THAT(labels(outcome.violations), ElementsAre());
}

TEST(Pipeline, NamesTheFirstStageToDivergeAndTheDriftUnderBothOptimizers) {
  const Outcome outcome =
      check_here(R"({"target": "planted.cpu.pipeline.mlp.unordered", "attributes": {"lr": 1},
                                         "dims": {"steps": 8}, "options": {"optimizer": "adam"}})");
  ASSERT_THAT(labels(outcome.violations),
              ElementsAre("nondeterministic/defect/planted.cpu.matmul.unordered.bits"));
  const FaultyStage& stage = *outcome.violations[0].stage;
  EXPECT_EQ(stage.name, "linear1");
  EXPECT_EQ(stage.step, 1);
  ASSERT_EQ(stage.drifts.size(), 2);
  EXPECT_EQ(stage.drifts[0].optimizer, "adam");
  EXPECT_EQ(stage.drifts[0].steps, 8);
  EXPECT_GT(stage.drifts[0].difference, 0);
  EXPECT_GT(stage.drifts[0].movement, 1000 * stage.drifts[0].difference);
  EXPECT_EQ(stage.drifts[1].optimizer, "sgd");
}

// The first step is harmless, and throws the weights so far that the second underflows.
TEST(Pipeline, AFaultOfALaterStepIsCutToItsOpWithTheInputsThatItGot) {
  const Outcome seen = check_here(R"({"target": "planted.cpu.pipeline.classifier.log_of_underflow",
                                      "dims": {"h": 8, "w": 8}, "attributes": {"lr": 1000}})");
  const Outcome outcome = outcome_from_json(to_json(seen));
  ASSERT_THAT(labels(outcome.violations),
              ElementsAre("nonfinite/defect/planted.cpu.cross_entropy.log_of_underflow.spurious"));
  EXPECT_EQ(outcome.violations[0].stage->step, 2);
  const std::vector<Cut> cuts = cuts_of(outcome.violations[0]);
  ASSERT_EQ(cuts.size(), 2);
  EXPECT_FALSE(
      Checker().check(harness_for(cuts[0].test_case.target), cuts[0].test_case, Effort::search).has_defect());
  const Outcome alone =
      Checker().check(harness_for(cuts[1].test_case.target), cuts[1].test_case, Effort::search);
  ASSERT_EQ(alone.violations.size(), 1);
  EXPECT_TRUE(alone.violations[0].same_failure(cuts[1].violation));
}

TEST(Pipeline, ACrashNamesItsStage) {
  const Ran ran = Scratch().ulpfuzz("check planted.cpu.pipeline.classifier.illegal_address --dims w=65");
  EXPECT_EQ(ran.status, 1) << ran.err;
  EXPECT_THAT(ran.out, testing::AllOf(HasSubstr("crash (defect)"),
                                      HasSubstr("relu in step 1, on planted.cpu.relu.illegal_address")));
}

TEST(Pipeline, BadInputNamesTheStage) {
  const Ran ran = Scratch().ulpfuzz("check pipeline.cpu.conv_bn --dims n=1,h=1,w=1");
  EXPECT_EQ(ran.status, 2);
  EXPECT_THAT(ran.err, HasSubstr("stage norm: training needs"));
  EXPECT_THAT(Scratch().ulpfuzz("check pipeline.cpu.mlp --dims steps=0").err,
              HasSubstr("steps must be from 1"));
}

TEST(Pipeline, OnTheCpuItLoadsNoGpuModule) {
  const Ran ran =
      Scratch().shell("LD_DEBUG=files ulpfuzz check pipeline.cpu.mlp 2>&1 | grep -o 'targets/[a-z.]*so'");
  EXPECT_THAT(ran.out, HasSubstr("targets/libm.so"));
  EXPECT_THAT(ran.out, testing::Not(testing::ContainsRegex("targets/(planted|cu)")));
}

TEST(Pipeline, ReportEIsFoundOnItsTwins) {
  expect_found({"planted.cpu.pipeline.classifier.log_of_underflow", "nonfinite", "defect", 500});
  expect_found({"planted.cpu.pipeline.classifier.divides_by_probability", "nonfinite", "defect", 500});
}

TEST(Pipeline, SoundOnesHaveNoDefect) {
  Random random(2);
  Checker checker;
  for (const char* name : {"pipeline.cpu.mlp", "pipeline.cpu.conv_bn", "pipeline.cpu.classifier"}) {
    for (int number = 0; number < 60; ++number) {
      const Case test_case = draw_case(harness_for(name), SizeClass::tiny, random);
      const Outcome outcome = checker.check(harness_for(test_case.target), test_case, Effort::search);
      EXPECT_EQ(outcome.status, Status::judged) << outcome.reason;
      EXPECT_FALSE(outcome.has_defect()) << compact_text(to_json(test_case));
    }
  }
}

// Report A needs a tall case, which must not be shrunk away for its cost.
TEST(Pipeline, TallCasesKeepMillionsOfRows) {
  Random random(3);
  const Harness& harness = harness_for("pipeline.cpu.mlp");
  int tall = 0;
  for (int number = 0; number < 200; ++number)
    tall += draw_case(harness, SizeClass::tall, random).dim("rows") > (1 << 21) ? 1 : 0;
  EXPECT_GE(tall, 40);
}

}  // namespace
}  // namespace ulpfuzz::test
