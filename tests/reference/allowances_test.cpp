// Sound forms of a formula that real kernels use must pass, and an allowance must not blind the judge.
#include <gmock/gmock.h>

#include <numbers>

#include "tests/support/cases.hpp"

namespace ulpfuzz {
namespace {

using test::HostRun, test::labels, test::parse_case;
using testing::Contains, testing::IsEmpty, testing::Not;

float bf16(float value) { return static_cast<float>(round_to(DType::bf16, value)); }

std::vector<float> row_of(const HostRun& run, const char* operand) {
  std::vector<double> values(run.input(operand).size());
  run.input(operand).read(0, values);
  return {values.begin(), values.end()};
}

std::vector<float> softmax(std::vector<float> x) {
  const float largest = std::ranges::max(x);
  float total = 0;
  for (float& each : x) total += each = std::exp(each - largest);
  for (float& each : x) each /= total;
  return x;
}

TEST(Allowance, RmsNormGradientMayRoundBeforeItsWeight) {
  const HostRun run(
      parse_case(R"({"target": "cpu.rms_norm_backward", "dtype": "bf16", "dims": {"rows": 1}})"));
  const std::vector<float> x = row_of(run, "x");
  const std::vector<float> grad_out = row_of(run, "grad_out");
  std::vector<float> g = row_of(run, "weight");
  float squares = 0;
  float projection = 0;
  for (int i = 0; i < 64; ++i) {
    g[i] = bf16(g[i] * grad_out[i]);
    squares += x[i] * x[i] / 64;
    projection += g[i] * x[i] / 64;
  }
  const float invstd = 1 / std::sqrt(squares + 0x1p-23F);
  for (int i = 0; i < 64; ++i) {
    run.output("grad_x").set({0, i}, invstd * (g[i] - x[i] * invstd * invstd * projection));
    run.output("grad_weight").set({i}, grad_out[i] * bf16(x[i] * invstd));
  }
  EXPECT_THAT(run.judged().violations, IsEmpty());
}

TEST(Allowance, BatchNormGradientMayKeepARunningMean) {
  const HostRun run(
      parse_case(R"({"target": "cpu.batch_norm_backward", "dims": {"n": 1, "c": 1, "h": 20, "w": 20},
                                   "operands": {"grad_out": {"values": "exact"}, "x": {"values": 0}, "weight": {"values": 0}}})"));
  float mean = 0;
  float count = 0;
  for (const float term : row_of(run, "grad_out")) mean += (term - mean) / ++count;
  const double exact = run.output("grad_bias").at({0});
  ASSERT_NE(mean * count, exact);
  run.output("grad_bias").set({0}, mean * count);
  EXPECT_THAT(run.judged().violations, IsEmpty());
  run.output("grad_bias").set({0}, exact + 1);
  EXPECT_THAT(labels(run.judged().violations), Contains(testing::StartsWith("wrong")));
}

TEST(Allowance, ASmoothedLossThatOverflowsBeforeItDividesIsAHazard) {
  const auto severity_of_overflow = [](const std::string& scale) {
    const HostRun run(parse_case(R"({"target": "cpu.cross_entropy", "dims": {"rows": 1024, "cols": 64},
        "attributes": {"label_smoothing": 0.5}, "operands": {"x": {"values": {"recipe": "normal", "scale": )" +
                                 scale + "}}}}"));
    run.output("out").set({0}, HUGE_VAL);
    return run.judged().violations.at(0).severity;
  };
  EXPECT_EQ(severity_of_overflow("113"), Severity::hazard);
  EXPECT_EQ(severity_of_overflow("108"), Severity::defect);
}

TEST(Allowance, SoftmaxGradientMayStoreItsProducts) {
  Case test_case =
      parse_case(R"({"target": "cpu.softmax_backward", "dtype": "bf16", "dims": {"rows": 1, "cols": 8}})");
  for (test_case.seed = 0; test_case.seed < 500; ++test_case.seed) {
    const HostRun run(test_case);
    std::vector<float> p = softmax(row_of(run, "x"));
    std::vector<float> products = row_of(run, "grad_out");
    float total = 0;
    for (int i = 0; i < 8; ++i) total += products[i] = bf16(products[i] * (p[i] = bf16(p[i])));
    for (int i = 0; i < 8; ++i) run.output("grad_x").set({0, i}, products[i] - p[i] * total);
    ASSERT_THAT(judge(run.op, test_case, {}, run.inputs, run.outputs, Effort::search).violations, IsEmpty())
        << test_case.seed;
  }
}

TEST(Allowance, ASoftmaxInBaseTwoIsFastMath) {
  const HostRun run(parse_case(R"({"target": "cpu.softmax", "dims": {"rows": 1},
                                   "values": {"recipe": "large_mean", "value": 4000, "spread": 11}})"));
  std::vector<float> x = row_of(run, "x");
  for (float& each : x) each *= std::numbers::log2e_v<float>;
  const float largest = std::ranges::max(x);
  float total = 0;
  for (float& each : x) total += each = std::exp2(each - largest);
  for (int i = 0; i < 64; ++i) run.output("out").set({0, i}, x[i] / total);
  EXPECT_THAT(run.judged().violations, Not(IsEmpty()));
  EXPECT_THAT(run.judged({.approximate = true}).violations, IsEmpty());
}

TEST(Allowance, AdamMayCorrectItsMeanFirst) {
  const HostRun run(parse_case(R"({"target": "cpu.adam", "dims": {"rows": 1, "cols": 1}, "values": 0,
      "operands": {"exp_avg": {"values": 1e38}, "exp_avg_sq": {"values": 1e4}}})"));
  run.output("exp_avg").set({0, 0}, 0.9F * 1e38F);
  run.output("exp_avg_sq").set({0, 0}, 0.999F * 1e4F);
  run.output("param").set({0, 0}, -HUGE_VAL);
  EXPECT_THAT(run.judged().violations, IsEmpty());
}

TEST(Allowance, AnOverflowInMergingTwoVariancesIsAHazard) {
  const HostRun run(parse_case(R"({"target": "cpu.var", "dims": {"rows": 1, "cols": 65},
      "operands": {"x": {"values": 0, "overrides": [{"at": [0, 64], "value": 4e18}]}}})"));
  const float distance = row_of(run, "x").back();
  const float merged_squares = distance * distance * 64 * (1.0F / 65);
  run.output("out").set({0}, merged_squares / 64);
  EXPECT_THAT(labels(run.judged().violations), testing::ElementsAre("nonfinite/hazard/spurious-on-overflow"));
}

// The huge value reaches the huge key's term through the mean of the slopes. Before the scale of 1/8, the
// query's gradient is 2.5e9 times that value, so it overflows from 1.37e29.
TEST(Allowance, AttentionsGradientMayOverflowBeforeItIsScaled) {
  const auto verdicts = [](const std::string& value, const auto& change) {
    const HostRun run(parse_case(R"({"target": "cpu.scaled_dot_product_attention_backward",
        "dims": {"heads": 1, "queries": 1, "keys": 2, "head_dim": 1}, "attributes": {"scale": 0.125},
        "operands": {"grad_out": {"values": 1}, "query": {"values": 0}, "key": {"values": [-1e10, 0]},
                     "attn_mask": null, "value": {"values": [0, )" +
                                 value + "]}}}"));
    const double truth = 0.125 * 0.25 * 1e10 * run.input("value").at({0, 0, 1, 0});
    run.output("grad_query").set({0, 0, 0, 0}, change(truth));
    for (const Index key : {0, 1}) run.output("grad_value").set({0, 0, key, 0}, 0.5);
    return labels(run.judged().violations);
  };
  const auto overflow = [](double /*truth*/) { return HUGE_VAL; };
  EXPECT_THAT(verdicts("1.4e29", overflow), IsEmpty());
  EXPECT_THAT(verdicts("1.3e29", overflow), testing::ElementsAre("nonfinite/defect/spurious"));
  EXPECT_THAT(verdicts("1.4e29", std::identity()), IsEmpty());
  for (const double factor : {0.0, 1.001, 2.0}) {
    EXPECT_THAT(verdicts("1.4e29", [=](double truth) { return factor * truth; }),
                testing::ElementsAre(testing::StartsWith("wrong/defect/")))
        << factor;
  }
}

// As a model computes it in separate ops, each of which rounds its result.
TEST(Allowance, SwigluMayRoundItsSigmoidAndItsActivation) {
  const HostRun run(
      parse_case(R"({"target": "cpu.swiglu", "dtype": "bf16", "dims": {"rows": 1, "cols": 4096}})"));
  const std::vector<float> gate = row_of(run, "gate");
  const std::vector<float> up = row_of(run, "up");
  for (int i = 0; i < 4096; ++i)
    run.output("out").set({0, i}, bf16(gate[i] * bf16(1 / (1 + std::exp(-gate[i])))) * up[i]);
  EXPECT_THAT(run.judged().violations, IsEmpty());
}

TEST(Allowance, TanhGeluMustSurviveACubeThatOverflows) {
  const HostRun run(
      parse_case(R"({"target": "libm.gelu_tanh", "dims": {"rows": 1, "cols": 1}, "values": 1e20})"));
  run.output("out").set({0, 0}, 1e20);
  EXPECT_THAT(run.judged().violations, IsEmpty());
  run.output("out").set({0, 0}, NAN);
  EXPECT_THAT(labels(run.judged().violations), Contains("nonfinite/defect/spurious"));
}

TEST(Allowance, ZerosAndADoubledResultFailInTheOpsOfALanguageModel) {
  for (const char* op :
       {"silu", "silu_backward", "gelu_tanh", "gelu_tanh_backward", "swiglu", "swiglu_backward", "geglu",
        "geglu_backward", "rope", "group_norm", "group_norm_backward"}) {
    const Harness& harness = test::cpu_harness_of(op);
    Case test_case = harness.default_case();
    for (const char* dtype : {"f32", "f16", "bf16"}) {
      set_dtypes(test_case, harness.parse_signature(dtype));
      const HostRun run(test_case);
      const Reference reference = run.op.reference(test_case, run.inputs, {});
      const auto write = [&](int operand, double factor) {
        const TensorView& output = run.outputs[operand];
        std::vector<Expected<double>> truth(output.size());
        reference.visit([&]<class Real>(const FastReference<Real>& fast) {
          if constexpr (std::is_same_v<Real, double>) fast.expect(operand, 0, truth);
        });
        for (Index i = 0; i < output.size(); ++i)
          output.set(coordinates_at(output.shape(), i), factor * truth[i].value);
      };
      std::vector<int> outputs;
      for (int operand = 0; operand < run.op.operand_count(); ++operand) {
        if (!is_written(run.op.access(test_case, operand))) continue;
        outputs.push_back(operand);
        write(operand, 1);
      }
      EXPECT_THAT(run.judged().violations, IsEmpty()) << op << " " << dtype;
      for (const int operand : outputs) {
        for (const double factor : {0.0, 2.0}) {
          write(operand, factor);
          EXPECT_THAT(labels(run.judged().violations), Contains("wrong/defect/outside-budget"))
              << op << " " << dtype << " " << operand << " " << factor;
        }
        write(operand, 1);
      }
    }
  }
}

// The outputs are left at zero.
TEST(Allowance, MasksLeaveTheOtherElementsJudged) {
  for (const std::string op : {"scaled_dot_product_attention", "scaled_dot_product_attention_backward"}) {
    for (const char* mask :
         {"[0, 0, -3.4028234663852886e38, 0, 0, 0]", R"([0, 0, 0, "-inf", "-inf", "-inf"])"}) {
      const HostRun run(parse_case(R"({"target": "cpu.)" + op +
                                   R"(", "dims": {"heads": 1, "queries": 2, "keys": 3},
                                       "operands": {"attn_mask": {"values": )" +
                                   mask + "}}}"));
      const Judgement judgement = run.judged();
      EXPECT_THAT(labels(judgement.violations), Contains("wrong/defect/outside-budget")) << op << mask;
      EXPECT_LE(judgement.accuracy.undecided, judgement.accuracy.elements / 2) << op << mask;
    }
  }
}

TEST(Allowance, TheMemoryOfTheReferenceCountsAgainstTheLimit) {
  // The operands take a quarter of the limit.
  const std::string text = R"({"target": "cpu.scaled_dot_product_attention_backward",
      "dims": {"heads": 1, "queries": 1, "head_dim": 128, "keys": )" +
                           std::to_string(case_memory_limit() / 4 / 8192) + "}}";
  EXPECT_THAT([&] { parse_case(text); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("of host memory")));
}

}  // namespace
}  // namespace ulpfuzz
