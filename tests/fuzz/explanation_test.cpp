// What the probes say of a case whose shrinking was cut short.
#include "fuzz/minimize/explanation.hpp"

#include <gmock/gmock.h>

#include "tests/support/cases.hpp"

namespace ulpfuzz::test {
namespace {

Factor factor_of_unshrunk(std::string_view case_text, const std::string& name) {
  const Case item = parse_case(case_text);
  Prober prober(item, Failure(check_here(case_text).violations.at(0)), 60);
  Explanation explanation;
  explain(prober, item, item, explanation);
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

}  // namespace
}  // namespace ulpfuzz::test
