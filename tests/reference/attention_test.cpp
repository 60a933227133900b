// Attention's opt-in features: what each means, and that cases without them are as they were.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "check/checker.hpp"
#include "core/case_json.hpp"
#include "core/error.hpp"
#include "fuzz/search/generator.hpp"
#include "reference/op/tiling.hpp"
#include "reference/op/workloads.hpp"
#include "tests/support/cases.hpp"

namespace ulpfuzz {
namespace {

Case attention_case(const std::string& fields, const std::string& direction = "") {
  return test::parse_case(R"({"target": "cpu.scaled_dot_product_attention)" + direction + "\", " + fields +
                          "}");
}

std::vector<double> true_values(const Case& test_case, const char* operand) {
  const test::HostRun run(test_case);
  const Reference reference = run.op.reference(test_case, run.inputs, {});
  std::vector<double> values;
  for (Index i = 0; i < run.output(operand).size(); ++i)
    values.push_back(
        static_cast<double>(reference.narrow->exact(test_case.operand_number(operand), i).rounded()));
  return values;
}

// All scores are equal, so each output is the mean of the values that its query sees.
TEST(Attention, EachQuerySeesTheKeysOfItsWindowAndItsSequence) {
  const auto means = [](const std::string& attributes, const std::string& offsets = "") {
    return true_values(attention_case(
                           R"("dims": {"heads": 1, "queries": 3, "keys": 5, "head_dim": 1},
        "attributes": {)" + attributes +
                           R"(}, "operands": {"query": {"values": 0}, "value": {"values": [0, 2, 4, 6, 8]})" +
                           offsets + "}"),
                       "out");
  };
  using testing::ElementsAre;
  EXPECT_THAT(means(R"("is_causal": 1)"), ElementsAre(0, 1, 2));
  EXPECT_THAT(means(R"("is_causal": 1, "bottom_right": 1)"), ElementsAre(2, 3, 4));
  EXPECT_THAT(means(R"("is_causal": 1, "bottom_right": 1, "window_left": 1, "window_right": 9)"),
              ElementsAre(3, 5, 7));
  EXPECT_THAT(means(R"("window_left": 0, "window_right": 1)"), ElementsAre(1, 3, 5));
  const std::string packed =
      R"(, "cu_seqlens_q": {"values": [0, 1, 1, 3]}, "cu_seqlens_k": {"values": [0, 1, 2, 5]})";
  EXPECT_THAT(means("", packed), ElementsAre(0, 6, 6));
  EXPECT_THAT(means(R"("is_causal": 1)", packed), ElementsAre(0, 4, 5));
  EXPECT_THAT(means(R"("is_causal": 1, "bottom_right": 1)", packed), ElementsAre(0, 5, 6));
}

TEST(Attention, NeighbouringHeadsShareAKeyAndTheMaskIsAddedAfterTheCap) {
  const Case test_case = attention_case(R"("dims": {"heads": 4, "queries": 1, "keys": 1, "head_dim": 1},
      "attributes": {"heads_per_kv": 2, "value_head_dim": 2, "soft_cap": 30},
      "operands": {"query": {"values": 60}, "key": {"values": 1}, "value": {"values": [1, 2, 3, 4]},
                   "attn_mask": {"values": 100}, "logsumexp": {}})");
  EXPECT_THAT(true_values(test_case, "out"), testing::ElementsAre(1, 2, 1, 2, 3, 4, 3, 4));
  EXPECT_THAT(true_values(test_case, "logsumexp"),
              testing::Each(testing::DoubleNear(30 * std::tanh(2.0) + 100, 1e-12)));
}

constexpr const char* kEveryFeature = R"("dims": {"heads": 6, "queries": 20, "keys": 30, "head_dim": 8},
    "attributes": {"heads_per_kv": 3, "value_head_dim": 12, "window_left": 7, "bottom_right": 1, "soft_cap": 5})";

// In bf16 with approximate functions, where the allowances are the widest.
TEST(Attention, ZerosAndADoubledResultFailWithEveryFeature) {
  for (const std::string direction : {"", "_backward"}) {
    const std::string logsumexp = direction.empty() ? R"(, "logsumexp": {})" : "";
    const test::HostRun run(
        attention_case(std::string(kEveryFeature) +
                           R"(, "dtype": "bf16", "operands": {"cu_seqlens_q": {"values": [0, 8, 20]},
        "cu_seqlens_k": {"values": [0, 13, 30]})" +
                           logsumexp + "}",
                       direction));
    const auto write = [&](const std::string& name, double factor) {
      const std::vector<double> values = true_values(run.test_case, name.c_str());
      for (Index i = 0; i < std::ssize(values); ++i)
        run.output(name).set(coordinates_at(run.output(name).shape(), i), factor * values[i]);
    };
    const std::vector<std::string> outputs =
        direction.empty() ? std::vector<std::string>{"out", "logsumexp"}
                          : std::vector<std::string>{"grad_query", "grad_key", "grad_value"};
    for (const std::string& name : outputs) write(name, 1);
    EXPECT_THAT(run.judged({.approximate = true}).violations, testing::IsEmpty());
    for (const std::string& name : outputs) {
      for (const double factor : {0.0, 2.0}) {
        write(name, factor);
        EXPECT_THAT(test::labels(run.judged({.approximate = true}).violations),
                    testing::Contains("wrong/defect/outside-budget"))
            << name << " times " << factor;
      }
      write(name, 1);
    }
  }
}

TEST(Attention, TilesKeepAGroupOfHeadsTogether) {
  const Case test_case = attention_case(kEveryFeature, "_backward");
  const Op& op = find_op(test_case.op);
  const int key = test_case.operand_number("grad_key");
  const Tiling tiling(op, test_case, 1);
  ASSERT_EQ(tiling.count(), 2);
  EXPECT_EQ(tiling.tile(1).test_case().dim("heads"), 3);
  EXPECT_EQ(tiling.tile(1).origin(key), (Axes{0, 1, 0, 0}));
  EXPECT_EQ(Tile(op, test_case).around(key, {0, 1, 5, 5}).origin(0), (Axes{0, 3, 0, 0}));
  EXPECT_EQ(Tile(op, test_case).around(0, {0, 5, 5, 5}).origin(key), (Axes{0, 1, 0, 0}));
}

TEST(Attention, WorkCountsThePairsThatAreSeen) {
  const Case test_case = attention_case(R"("dims": {"heads": 1, "queries": 3, "keys": 5, "head_dim": 1},
      "attributes": {"is_causal": 1, "bottom_right": 1, "window_left": 3, "value_head_dim": 9})");
  EXPECT_EQ(dynamic_cast<const Workloads&>(find_op(test_case.op)).multiply_adds(test_case), (3 + 4 + 4) * 10);
}

TEST(Attention, ABadFeatureIsNamed) {
  for (const auto& [fields, message] : std::vector<std::pair<std::string, std::string>>{
           {R"("attributes": {"heads_per_kv": 3})", "heads_per_kv must divide heads"},
           {R"("attributes": {"window_left": -2})", "window_left must be"},
           {R"("operands": {"cu_seqlens_q": {"values": [0, 40, 32]}})",
            "rise from 0 to queries, which is 32"},
           {R"("operands": {"cu_seqlens_k": {}})", "needs cu_seqlens_q"},
           {R"("operands": {"cu_seqlens_q": {"values": [0, 32]}, "cu_seqlens_k": {"values": [0, 1, 32]}})",
            "3 values given"},
           {R"("dims": {"keys": 9}, "operands": {"cu_seqlens_q": {}})", "keys must equal queries"},
           {R"("dims": {"batch": 2}, "operands": {"cu_seqlens_q": {}})", "batch must be 1"}}) {
    EXPECT_THAT([&text = fields] { attention_case(text); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr(message)));
  }
}

TEST(Attention, ACaseWithoutTheFeaturesIsAsItWas) {
  const Case test_case = attention_case(R"("dtype": "f32,f32,f32,bool,f32", "layout": [0, 2, 1, 3])");
  const Json json = to_json(find_op(test_case.op).without_unused_features(test_case));
  EXPECT_EQ(json["attributes"].size(), 2);
  EXPECT_EQ(json["operands"].size(), 5);
  EXPECT_EQ(to_json(case_from_json(json)), to_json(test_case));
}

TEST(Attention, ATargetThatNamesNoFeatureGetsNone) {
  const Harness& harness = harness_for("planted.cpu.scaled_dot_product_attention.causal_tile");
  Random random(1);
  for (int i = 0; i < 200; ++i) {
    const Case used = harness.op().without_unused_features(draw_case(harness, SizeClass::small, random));
    ASSERT_EQ(used.attributes.size() + used.operands.size(), 2 + 5);
  }
}

}  // namespace
}  // namespace ulpfuzz
