// What the probes say of a case whose shrinking was cut short.
#include "minimize/explanation.hpp"

#include <gmock/gmock.h>

#include "minimize/size_rule.hpp"
#include "tests/support/cases.hpp"

namespace ulpfuzz::test {
namespace {

Factor factor_of_unshrunk(std::string_view case_text, const std::string& name) {
  const Case test_case = parse_case(case_text);
  Workers workers({60});
  Prober prober(workers, test_case, Failure(check_here(case_text).violations.at(0)));
  Explanation explanation;
  explain(prober, test_case, test_case, explanation);
  const auto found = std::ranges::find(explanation.factors, name, &Factor::name);
  return found == explanation.factors.end() ? Factor{} : *found;
}

TEST(Explanation, ASizeFarAboveItsThresholdMatters) {
  const Factor rows = factor_of_unshrunk(
      R"({"target": "planted.cpu.matmul.row_limit", "dims": {"m": 2100000, "n": 1, "k": 1}})", "m");
  EXPECT_FALSE(rows.is_idle());
  EXPECT_EQ(rows.rule, "from some m between 2 and 2,099,999");
}

TEST(Explanation, ASizeThatFailsAtItsLeastDoesNotMatter) {
  const Factor rows = factor_of_unshrunk(
      R"({"target": "planted.cpu.pow.exp_log", "dims": {"rows": 100, "cols": 1},
          "operands": {"x": {"values": -2}, "y": {"values": 2}}})",
      "rows");
  EXPECT_TRUE(rows.is_idle());
  EXPECT_THAT(rows.fails, testing::Contains("1"));
}

TEST(SizeRule, ARangeHoldsOnlySizesThatMayBeTheFirstToFail) {
  using enum Answer;
  AllowedSizes eights;
  eights.narrow({.dim = "k", .multiple_of = 8});
  EXPECT_EQ(size_rule("k", 3, {}, {{1, passes}, {2, fails}, {4, fails}}), "from k = 2");
  EXPECT_EQ(size_rule("k", 64, eights, {{56, passes}, {72, fails}}), "from k = 64");
  EXPECT_EQ(size_rule("k", 64, eights, {{8, passes}, {56, fails}, {72, fails}}),
            "from some k between 16 and 56");
  EXPECT_EQ(size_rule("k", 64, {}, {{1, passes}, {65, fails}}), "from some k between 2 and 64");
  EXPECT_EQ(size_rule("k", 64, {}, {{1, undecided}, {63, fails}, {65, fails}}),
            "from some k between 2 and 63");
  EXPECT_EQ(size_rule("k", 64, {}, {{4, fails}, {65, fails}}), "down to k = 4, the least that was checked");
  EXPECT_EQ(size_rule("k", 64, eights, {{8, fails}, {72, fails}}), "");
}

}  // namespace
}  // namespace ulpfuzz::test
