// What a search says of the sizes and the targets that it did not get to.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "findings/summary/unchecked.hpp"
#include "tests/support/command.hpp"

namespace ulpfuzz::test {
namespace {

using testing::HasSubstr;

TEST(Unchecked, ANamedTargetFailsTheRunAndAGlobsIsListed) {
  const Ran named = Scratch().ulpfuzz("fuzz libm.exp libm.log --runs 1 --seed 1");
  EXPECT_EQ(named.status, 2);
  EXPECT_THAT(named.err, HasSubstr("was not checked: the search ended before its first case"));
  const Ran glob = Scratch().ulpfuzz("fuzz 'libm.*' --runs 10 --seed 1");
  EXPECT_EQ(glob.status, 0) << glob.err;
  EXPECT_THAT(glob.out, testing::ContainsRegex("ended before it had checked [0-9]+ targets: .*libm.tanh"));
}

TEST(Unchecked, TheSummaryGivesTheLargestShapeAndTheClassesThatFallShort) {
  const Ran search =
      Scratch().ulpfuzz("fuzz cpu.matmul --runs 100 --seed 1 --dims batch=1,m=:96,n=:128,k=:192");
  ASSERT_EQ(search.status, 0) << search.err;
  EXPECT_THAT(search.out, testing::AllOf(HasSubstr("  batch=1 m=96 n=128 k=192  "), HasSubstr("no tall"),
                                         testing::Not(HasSubstr(" all "))));
}

TEST(Unchecked, ALackOfMemoryIsNotTakenForALackOfTime) {
  Summary summary;
  TargetSummary& target = summary.targets["mine.sum"];
  target.named = true;
  target.tally = {.cases = 70, .out_of_memory = 1};
  target.coverage.declared["f32"].long_not_run["cols"] = 1;
  EXPECT_THAT(unchecked_in(summary).at(0).describe(), HasSubstr("fitted in memory"));
}

TEST(Unchecked, NearlyAllUndecidedIsNoVerdict) {
  const auto unchecked = [](const std::string& name, Index decided, Index undecided) {
    Summary summary;
    summary.targets[name].tally.cases = decided + undecided;
    summary.targets[name].coverage.declared["f16"] = {decided, undecided};
    return unchecked_in(summary);
  };
  EXPECT_THAT(unchecked("mine.sum", 10, 90), testing::IsEmpty());
  ASSERT_EQ(unchecked("mine.sum", 2, 98).size(), 1U);
  EXPECT_THAT(unchecked("mine.sum", 2, 98).front().describe(),
              HasSubstr("only 2 of 100 cases got a verdict"));
  EXPECT_TRUE(unchecked("mine.sum", 2, 98).front().fails_the_run);
  EXPECT_FALSE(unchecked("cpu.sum", 2, 98).at(0).fails_the_run);
}

}  // namespace
}  // namespace ulpfuzz::test
