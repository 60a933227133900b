#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "core/case_json.hpp"
#include "fuzz/search/values.hpp"
#include "tests/support/cases.hpp"

namespace ulpfuzz {
namespace {

using test::HostRun, test::labels, test::parse_case;
using testing::Contains, testing::IsEmpty;

struct Statistics {
  float mean = 0;
  float variance = 0;
};

// In f32, on 32 lanes that are merged at the end.
Statistics welford(const std::vector<double>& values) {
  struct StreamContext {
    float count, mean, squares;
    void merge(const StreamContext& other) {
      if (other.count == 0) return;
      const float delta = other.mean - mean;
      const float share = other.count / (count + other.count);
      squares += other.squares + delta * delta * count * share;
      mean += delta * share;
      count += other.count;
    }
  };
  std::array<StreamContext, 32> lanes{};
  for (std::size_t i = 0; i < values.size(); ++i)
    lanes.at(i % lanes.size()).merge({1, static_cast<float>(values[i]), 0});
  StreamContext all{};
  for (const StreamContext& context : lanes) all.merge(context);
  return {all.mean, all.squares / all.count};
}

Statistics one_pass(const std::vector<double>& values) {
  float sum = 0;
  float squares = 0;
  for (const double value : values) {
    sum += static_cast<float>(value);
    squares += static_cast<float>(value * value);
  }
  const auto count = static_cast<float>(values.size());
  return {sum / count, std::max(0.0F, squares / count - sum / count * (sum / count))};
}

Case one_channel(Index samples, const std::string& values = R"("normal")") {
  return parse_case(
      R"({"target": "cpu.batch_norm", "attributes": {"training": true}, "dims": {"c": 1, "h": 1, "w": 1, "n": )" +
      std::to_string(samples) +
      R"(}, "operands": {"running_mean": null, "running_var": null, "x": {"values": )" + values + "}}}");
}

// In the folded form, x * scale + shift.
std::vector<Violation> normalise(const Case& test_case,
                                 Statistics (*statistics)(const std::vector<double>&)) {
  const HostRun run(test_case);
  std::vector<double> xs(test_case.dim("n"));
  run.input("x").read(0, xs);
  const auto [mean, variance] = statistics(xs);
  const float invstd = 1 / std::sqrt(variance + 1e-5F);
  const float scale = invstd * static_cast<float>(run.input("weight").at({0}));
  const float shift = static_cast<float>(run.input("bias").at({0})) - mean * scale;
  for (Index n = 0; n < std::ssize(xs); ++n)
    run.output("out").set({n, 0, 0, 0}, static_cast<float>(xs[n]) * scale + shift);
  run.output("save_mean").set({0}, mean);
  run.output("save_invstd").set({0}, invstd);
  return judge(run.op, test_case, {}, run.inputs, run.outputs, Effort::search).violations;
}

TEST(BatchNorm, MatchesAWorkedExample) {
  const HostRun run(parse_case(R"({"target": "cpu.batch_norm", "dims": {"n": 2, "c": 1, "h": 1, "w": 1},
      "attributes": {"training": 1, "momentum": 0.25, "eps": 7},
      "operands": {"x": {"values": [1, 7]}, "running_mean": {"values": 8}, "running_var": {"values": 2},
                   "weight": {"values": 2}, "bias": {"values": 10}}})"));
  run.output("out").set({0, 0, 0, 0}, 8.5);
  run.output("out").set({1, 0, 0, 0}, 11.5);
  run.output("save_mean").set({0}, 4);
  run.output("save_invstd").set({0}, 0.25);
  run.output("running_mean").set({0}, 7);
  run.output("running_var").set({0}, 6);
  EXPECT_THAT(run.judged().violations, IsEmpty());

  run.output("running_var").set({0}, 3.75);  // from the biased variance
  const std::vector<Violation> violations = run.judged().violations;
  ASSERT_EQ(violations.size(), 1);
  EXPECT_EQ(violations[0].operand, "running_var");
}

TEST(BatchNorm, WelfordPassesOnEveryRecipe) {
  Random random(4);
  for (int number = 0; number < 1000; ++number) {
    Case test_case = one_channel(random.log_between(2, 10'000));
    test_case.seed = number;
    draw_values(find_op("batch_norm"), random, test_case);
    for (const Violation& violation : normalise(test_case, welford)) {
      ASSERT_THAT(violation.symptom, testing::EndsWith("on-overflow")) << compact_text(to_json(test_case));
    }
  }
}

TEST(BatchNorm, OnePassVarianceFailsWhenTheMeanIsLarge) {
  const Case test_case = one_channel(256, R"({"recipe": "large_mean", "value": 1e4, "spread": 13})");
  EXPECT_THAT(normalise(test_case, welford), IsEmpty());
  EXPECT_THAT(labels(normalise(test_case, one_pass)), Contains("wrong/defect/outside-budget"));
}

TEST(BatchNorm, AnOverflowingVarianceIsAHazard) {
  EXPECT_THAT(labels(normalise(one_channel(64, R"({"scale": 70})"), welford)),
              testing::AllOf(testing::Not(IsEmpty()), testing::Each(testing::HasSubstr("/hazard/"))));
}

Case two_samples(const std::string& operands) {
  return parse_case(R"({"target": "cpu.batch_norm", "dims": {"n": 2, "c": 1, "h": 1, "w": 1},
      "attributes": {"training": 1}, "operands": {)" +
                    operands + "}}");
}

TEST(BatchNorm, TheFoldedShiftMayOverflowThoughTheResultFits) {
  const auto with_bias = [](const std::string& bias) {
    return two_samples(R"("x": {"values": [1, 2]}, "running_mean": null, "running_var": null,
        "weight": {"values": 3.5e36}, "bias": {"values": )" +
                       bias + "}");
  };
  EXPECT_THAT(normalise(with_bias("-3.3e38"), welford), IsEmpty());

  const HostRun run(with_bias("-3.2e38"));
  run.output("out").set({0, 0, 0, 0}, -HUGE_VAL);
  EXPECT_THAT(labels(run.judged().violations), Contains("nonfinite/defect/spurious"));
}

TEST(BatchNorm, ARunningMeanMayOverflowOnItsWayToTheFreshOne) {
  const auto verdicts_on_inf = [](const std::string& old) {
    const HostRun run(two_samples(R"("x": {"values": 2e37}, "running_mean": {"values": )" + old + "}"));
    run.output("running_mean").set({0}, HUGE_VAL);
    std::vector<Violation> violations = run.judged().violations;
    std::erase_if(violations, [](const Violation& each) {
      return each.operand != "running_mean" || each.kind != Kind::nonfinite;
    });
    return labels(violations);
  };
  EXPECT_THAT(verdicts_on_inf("-3.3e38"), IsEmpty());
  EXPECT_THAT(verdicts_on_inf("-3.1e38"), Contains("nonfinite/defect/spurious"));
}

TEST(BatchNorm, RefusesWhatPyTorchRefuses) {
  EXPECT_THROW(one_channel(1), InputError);
  EXPECT_THROW(
      parse_case(R"({"target": "cpu.batch_norm", "operands": {"running_mean": null, "running_var": null}})"),
      InputError);
}

}  // namespace
}  // namespace ulpfuzz
