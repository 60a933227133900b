// Searches that are kept to ordinary values, or to ranges.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "check/harness.hpp"
#include "core/case_json.hpp"
#include "core/fill.hpp"
#include "fuzz/search/generator.hpp"
#include "fuzz/search/limited_values.hpp"
#include "tests/support/command.hpp"

namespace ulpfuzz::test {
namespace {

// The least and the greatest element of x in many cases. Both are NaN if any element is.
OperandRange values_drawn_within(const ValueLimits& limits) {
  const Harness& harness = harness_for("libm.relu");
  Random random(1);
  OperandRange seen{HUGE_VAL, -HUGE_VAL};
  for (int number = 0; number < 1500; ++number) {
    Case test_case = draw_case(harness, SizeClass::tiny, random);
    set_dtypes(test_case,
               harness.usual_signature(random.pick({DType::f16, DType::bf16, DType::f32, DType::f64})));
    const Case drawn = test_case;
    EXPECT_TRUE(keep_values_within(limits, harness.op(), test_case));
    EXPECT_EQ(test_case == drawn, limits.admits(harness.op(), drawn));
    EXPECT_EQ(case_from_json(to_json(test_case)).operands.front().recipe, test_case.operands.front().recipe);
    const Operand& x = test_case.operands.front();
    constexpr Index kCount = 256;
    std::vector<std::byte> data(kCount * sizeof(double));
    fill_from_recipe(plan_fill(x, test_case.seed, lay_out({1, kCount}, {}), {0, 0}), data.data());
    for (Index i = 0; i < kCount; ++i) {
      const double value = decode(x.dtype, load_bits(x.dtype, data.data(), i));
      if (std::isnan(value)) return {value, value};
      seen = {std::min(seen.low, value), std::max(seen.high, value)};
    }
  }
  return seen;
}

TEST(ValueLimits, OrdinaryValuesAreFiniteAndModerate) {
  const OperandRange seen = values_drawn_within(parse_value_limits("ordinary", {}));
  EXPECT_THAT(seen.low, testing::AllOf(testing::Ge(-1e4), testing::Le(-1e3)));
  EXPECT_THAT(seen.high, testing::AllOf(testing::Ge(1e3), testing::Le(1e4)));
}

TEST(ValueLimits, ARangeIsKeptToAndReachedAtBothEnds) {
  for (const std::string text : {"x=0:1", "x=-3:5", "x=0.1:0.9", "x=-100:-7", "x=2:2", "x=1e-3:3e4"}) {
    for (const std::string values : {"any", "ordinary"}) {
      const ValueLimits limits = parse_value_limits(values, {text});
      const auto [low, high] = limits.ranges.at("x");
      const OperandRange seen = values_drawn_within(limits);
      const double near = (high - low) / 100;
      EXPECT_TRUE(seen.low >= low && seen.low <= low + near) << text << " gave " << seen.low;
      EXPECT_TRUE(seen.high <= high && seen.high >= high - near) << text << " gave " << seen.high;
    }
  }
}

TEST(ValueLimits, BadFlagsAreNamed) {
  const Scratch scratch;
  for (const std::string flag :
       {"--values=usual", "--values=", "--range=x", "--range=x=1", "--range=x=2:1", "--range=x=0:inf",
        "--range=x=a:1", "--range=x=0:1,x=0:2", "--range=out=0:1"}) {
    const Ran search = scratch.shell("ulpfuzz fuzz libm.exp --runs 1 " + flag);
    EXPECT_EQ(search.status, 2) << flag;
    EXPECT_THAT(search.err, testing::HasSubstr(flag.substr(0, flag.find('='))));
  }
  const Ran none = scratch.shell("ulpfuzz fuzz libm.exp --runs 50 --dtype f32 --range x=0.1:0.1");
  EXPECT_EQ(none.status, 2);
  EXPECT_THAT(none.out + none.err, testing::HasSubstr("--range holds no number"));
}

TEST(ValueLimits, ABugThatNeedsOtherValuesIsNotMetThoughTheCorpusHasThem) {
  const Scratch scratch;
  scratch.write("o/corpus/mine.json",
                R"({"target": "planted.cpu.relu.swallows_nan", "operands": {"x": {"values": "special"}}})");
  const std::string search =
      "ulpfuzz fuzz planted.cpu.relu.swallows_nan --dims rows=:64,cols=:512 "
      "--runs 1500 --seed 1 --minimize-share 0 --out o ";
  EXPECT_THAT(scratch.shell(search + "--json").json().at("findings"), testing::Not(testing::IsEmpty()));
  const Json ordinary = scratch.shell(search + "--values ordinary --json").json();
  EXPECT_THAT(ordinary.at("findings"), testing::IsEmpty());
  EXPECT_EQ(ordinary.at("value_limits"), Json({"ordinary values"}));
  EXPECT_THAT(scratch.shell(search + "--range x=-1:2").out,
              testing::HasSubstr("The search kept to x from -1 to 2."));
}

TEST(ValueLimits, ABugThatTheyRuleOutIsNotCalledGone) {
  const Scratch scratch;
  const std::string search =
      "ulpfuzz fuzz planted.cpu.relu.swallows_nan --dims rows=:64,cols=:512 --runs 1500 --seed 1 "
      "--minimize-share 0 ";
  scratch.shell(search + "--out all; ulpfuzz accept all --known k.json --reason why");
  EXPECT_THAT(scratch.shell(search + "--values ordinary --known k.json --out some").out,
              testing::HasSubstr("0 gone, 1 unsure"));
  EXPECT_THAT(scratch.shell("ulpfuzz compare all some").out, testing::HasSubstr("kept to ordinary values"));
}

TEST(ValueLimits, TheMinimiserStaysInTheRange) {
  const Scratch scratch;
  const std::string range = " --range x=20:30 --out o --json";
  ASSERT_EQ(
      scratch.shell("ulpfuzz fuzz planted.cpu.relu.skips_tail --runs 100 --seed 1 --stop-at-defect" + range)
          .status,
      1);
  const Json smallest = scratch.shell("ulpfuzz minimize o/findings --no-verify" + range).json();
  const Case test_case = case_from_json(smallest.at("findings").at(0).at("case"));
  EXPECT_TRUE(parse_value_limits("", {"x=20:30"}).admits(harness_for(test_case.target).op(), test_case));
  EXPECT_EQ(test_case.dim("rows") * test_case.dim("cols"), 1);
}

TEST(ValueLimits, ShardsGetThem) {
  const Ran script = Scratch().shell(
      "ulpfuzz fuzz libm.exp --values ordinary --range x=-1:2 --slurm 2 --no-submit --out o >log; grep -rh "
      "ulpfuzz -A9 o");
  EXPECT_THAT(script.out,
              testing::AllOf(testing::HasSubstr("--values=ordinary"), testing::HasSubstr("--range=x=-1:2")));
}

TEST(ValueLimits, ARunResumesOnlyWithTheSameLimits) {
  const Ran second = Scratch().shell(
      "ulpfuzz fuzz libm.exp --time 10m --values ordinary --out o >log 2>&1 & "
      "until [ -e o/summary-*.json ]; do sleep 0.05; done; kill $!; wait; "
      "ulpfuzz fuzz libm.exp --time 10m --out o >log 2>err & "
      "until grep -qs Fuzzing err; do sleep 0.05; done; kill $!; wait; cat err");
  EXPECT_THAT(second.out, testing::HasSubstr("is not resumed"));
}

}  // namespace
}  // namespace ulpfuzz::test
