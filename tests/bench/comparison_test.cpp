// The rule for noise, the gate and the ranking.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "bench/compare/comparison.hpp"
#include "bench/compare/ranking.hpp"
#include "core/random.hpp"
#include "tests/support/result_rows.hpp"

namespace ulpfuzz::test {
namespace {

using bench::Speed;

bench::Timing timing_of_repetitions(std::vector<double> repetitions) {
  std::ranges::sort(repetitions);
  const double median = repetitions[repetitions.size() / 2];
  return {.repetitions = std::move(repetitions), .seconds = median};
}

// Tables of the Mann-Whitney test give the critical U at 1%, two-sided, as 0, 4 and 16 for samples of 5, 7
// and 10. So 1, 5 and 17 ratios lie at or beyond each end of the interval.
TEST(SpeedChange, TheIntervalAgreesWithTablesOfTheMannWhitneyTest) {
  for (const auto& [count, critical] :
       {std::pair(5, 0), std::pair(7, 4), std::pair(10, 16), std::pair(20, 105)}) {
    Random random(count);
    std::vector<double> before;
    std::vector<double> after;
    for (int i = 0; i < count; ++i) {
      before.push_back(1 + random.fraction());
      after.push_back(1 + random.fraction());
    }
    const bench::SpeedChange change =
        speed_change(timing_of_repetitions(before), timing_of_repetitions(after), 1);
    int below = 0;
    int above = 0;
    for (const double one : before) {
      below += static_cast<int>(
          std::ranges::count_if(after, [&](double other) { return one / other < change.low; }));
      above += static_cast<int>(
          std::ranges::count_if(after, [&](double other) { return one / other > change.high; }));
    }
    EXPECT_EQ(below, critical) << count;
    EXPECT_EQ(above, critical) << count;
  }
}

TEST(SpeedChange, HeavyTailedNoiseIsRarelyAChangeAndARealOneIsSeenThroughIt) {
  Random random(7);
  const auto noisy = [&](double seconds, int count) {
    std::vector<double> repetitions;
    while (std::ssize(repetitions) < count)
      repetitions.push_back(seconds * (1 + 0.2 * random.fraction()) * (random.chance(0.1) ? 5 : 1));
    return timing_of_repetitions(repetitions);
  };
  for (const int count : {15, 100}) {
    int false_alarms = 0;
    int seen = 0;
    for (int trial = 0; trial < 300; ++trial) {
      false_alarms +=
          speed_change(noisy(1, count), noisy(1, count), 1).verdict != Speed::within_noise ? 1 : 0;
      seen += speed_change(noisy(1, count), noisy(1.5, count), 1.05).verdict == Speed::slower ? 1 : 0;
    }
    EXPECT_LE(false_alarms, 8) << count;  // 3 are expected at most
    EXPECT_GE(seen, 240) << count;
  }
}

TEST(SpeedChange, ASteadyChangeUnderTheFloorIsNoise) {
  const auto verdict = [](double after, double floor) {
    return speed_change(*made_up_row("t", "s", 1).timing, *made_up_row("t", "s", after).timing, floor)
        .verdict;
  };
  EXPECT_EQ(verdict(1.04, 1.05), Speed::within_noise);
  EXPECT_EQ(verdict(1.04, 1.01), Speed::slower);
  EXPECT_EQ(verdict(1.08, 1.05), Speed::slower);
  EXPECT_EQ(verdict(0.92, 1.05), Speed::faster);
}

std::size_t failures_between(const bench::Row& before, const bench::Row& after, const bench::Gate& gate) {
  return compare_rows({&before, 1}, {&after, 1}, gate).front().failures.size();
}

TEST(Gate, EachThresholdFailsItsOwnChangeAndNoOther) {
  const bench::Row before = made_up_row("t", "s", 1);
  std::vector<bench::Row> changed{made_up_row("t", "s", 1.2), made_up_row("t", "s", 1, 3), before, before};
  changed[2].output_hash = "4567";
  changed[3].kernels = {"another"};
  const bench::Gate gates[] = {
      {.max_slowdown = 1.1}, {.max_error_growth = 2}, {.same_bits = true}, {.same_kernels = true}};
  for (std::size_t gate = 0; gate < changed.size(); ++gate) {
    for (std::size_t row = 0; row < changed.size(); ++row)
      EXPECT_EQ(failures_between(before, changed[row], gates[gate]), gate == row ? 1 : 0)
          << gate << " " << row;
  }
  EXPECT_EQ(failures_between(before, changed[0], {.max_slowdown = 1.25}), 0);
  EXPECT_EQ(failures_between(changed[0], before, gates[0]), 0);
  EXPECT_EQ(failures_between(before, made_up_row("t", "s", 1.04), {.max_slowdown = 1.01}), 1);
  EXPECT_EQ(failures_between(made_up_row("t", "s", 1, 0), made_up_row("t", "s", 1, 0.1), gates[1]), 0);
}

TEST(Gate, ThrottlingExcusesOnlyAModestChange) {
  const bench::Row before = made_up_row("t", "s", 1);
  bench::Row modest = made_up_row("t", "s", 1.5);
  bench::Row gross = made_up_row("t", "s", 3);
  modest.timing->throttled = gross.timing->throttled = true;
  EXPECT_EQ(speed_change(*before.timing, *modest.timing, 1.05).verdict, Speed::throttled);
  EXPECT_EQ(failures_between(before, modest, {.max_slowdown = 1.1}), 0);
  EXPECT_EQ(failures_between(before, modest, {.max_slowdown = 1.1, .strict = true}), 1);
  EXPECT_EQ(failures_between(before, gross, {.max_slowdown = 1.1}), 1);
}

TEST(Gate, AnUnsteadyMachineRaisesTheFloorOfItsSteadyRowsToo) {
  std::vector<bench::Row> before{made_up_row("a", "s", 1), made_up_row("b", "s", 1),
                                 made_up_row("c", "s", 1)};
  std::vector<bench::Row> after = before;
  after[0] = made_up_row("a", "s", 1.2);
  for (const int unsteady : {1, 2}) {
    after[unsteady].timing->repetitions = {1, 1, 1, 1, 1.3, 1.3, 1.3};
    EXPECT_EQ(bench::compare_rows(before, after, {}).front().speed->verdict,
              unsteady == 1 ? Speed::slower : Speed::within_noise);
  }
}

TEST(Gate, TooFewRepetitionsAreNoExcuse) {
  bench::Row before = made_up_row("t", "s", 1);
  bench::Row after = made_up_row("t", "s", 2);
  before.timing->repetitions.resize(4);
  after.timing->repetitions.resize(4);
  EXPECT_EQ(speed_change(*before.timing, *after.timing, 1.05).verdict, Speed::too_few_repetitions);
  EXPECT_EQ(failures_between(before, after, {.max_slowdown = 1.5}), 1);
}

TEST(Gate, OnlyNewDefectsFailAndOnlyBitsThatRepeatedMustStay) {
  const bench::Row good = made_up_row("t", "s", 1);
  bench::Row varying = good;
  varying.repeatable = false;
  EXPECT_EQ(failures_between(good, made_wrong(good), {}), 1);
  EXPECT_EQ(failures_between(made_wrong(good), made_wrong(good), {}), 0);
  EXPECT_EQ(failures_between(made_wrong(good), good, {}), 0);
  EXPECT_EQ(failures_between(made_wrong(good), made_wrong(made_up_row("t", "s", 1, 4)), {}), 0);
  EXPECT_EQ(failures_between(made_wrong(good), made_wrong(made_up_row("t", "s", 1, 100)), {}), 1);
  bench::Row crashed = good;
  crashed.status = bench::RowStatus::failed;
  EXPECT_EQ(failures_between(made_wrong(good), crashed, {}), 1);
  bench::Row stray_writer = made_wrong(good);
  stray_writer.problems = {{"memory", "defect", "it writes past its output"}};
  EXPECT_EQ(failures_between(made_wrong(good), stray_writer, {}), 1);
  EXPECT_EQ(failures_between(stray_writer, stray_writer, {}), 0);
  EXPECT_EQ(failures_between(good, varying, {.same_bits = true}), 1);
  varying.output_hash = "4567";
  EXPECT_EQ(failures_between(varying, good, {.same_bits = true}), 0);
}

TEST(Gate, RowsThatAreLostFailOnlyWhenStrict) {
  const bench::Row good = made_up_row("t", "s", 1);
  std::vector<bench::Row> lost{made_up_row("other", "s", 1), made_up_row("t", "s", 9), good, good};
  lost[1].input_hash = "other values";
  lost[2].status = bench::RowStatus::unsupported;
  lost[3].problems = {{"spike", "hazard", "a spike"}};
  for (const bench::Row& row : lost) {
    EXPECT_EQ(failures_between(good, row, {.max_slowdown = 1.1}), 0);
    EXPECT_EQ(failures_between(good, row, {.strict = true}), 1);
  }
  EXPECT_EQ(failures_between(lost[3], lost[3], {.strict = true}), 0);
}

class Ranking : public testing::Test {
 protected:
  bench::OpRanking ranked(const bench::Demand& demand) const {
    const std::span<const bench::Row> file(rows);
    return rank_targets({&file, 1}, demand).at(0);
  }
  std::string winner(const bench::Demand& demand) const {
    const bench::OpRanking ranking = ranked(demand);
    return ranking.contenders.empty() ? "none" : ranking.contenders.front().entry.row->target;
  }

  std::vector<bench::Row> rows{
      made_up_row("exact", "small", 8, 0.25),  made_up_row("exact", "tall", 80, 0.25),
      made_up_row("rough", "small", 2, 10),    made_up_row("rough", "tall", 20, 10),
      made_up_row("poor", "small", 4, 20),     made_up_row("poor", "tall", 40, 20),
      made_up_row("broken", "small", 1, 30),   made_wrong(made_up_row("broken", "tall", 0.1)),
      made_up_row("partial", "small", 1.5, 40)};
};

TEST_F(Ranking, AnOpsWinnerMeetsTheDemandOnEveryCaseAndIsNeverWrong) {
  EXPECT_EQ(winner({}), "rough");
  EXPECT_DOUBLE_EQ(ranked({}).contenders.front().relative_time, std::sqrt(2 / 1.5));
  EXPECT_EQ(ranked({}).cases.at(0).fastest()->row->target, "partial");
  EXPECT_EQ(ranked({}).cases.at(1).fastest()->row->target, "rough");
  EXPECT_EQ(winner({.max_ulp = 40}), "rough");
  EXPECT_EQ(winner({.max_ulp = 39}), "exact");
  EXPECT_EQ(winner({.p99_ulp = 19}), "exact");
  EXPECT_EQ(winner({.mean_ulp = 0.2}), "none");
  rows[3].promises_to_repeat = false;
  EXPECT_EQ(winner({.deterministic = true}), "poor");
}

TEST_F(Ranking, AnotherFileClearsATargetOnlyByPassingTheCaseThatItFailed) {
  std::vector<bench::Row> later{made_up_row("broken", "small", 0.5)};
  const auto fastest_on_small = [&] {
    const std::span<const bench::Row> files[] = {rows, later};
    return rank_targets(files, {}).at(0).cases.at(0).fastest()->row->target;
  };
  EXPECT_EQ(fastest_on_small(), "partial");
  later.push_back(made_up_row("broken", "tall", 5));
  EXPECT_EQ(fastest_on_small(), "broken");
}

TEST_F(Ranking, TimesAreComparedOnlyOnSharedCases) {
  rows = {made_up_row("a", "small", 1), made_up_row("a", "tall", 50), made_up_row("b", "small", 3),
          made_up_row("c", "wide", 9)};
  const std::vector<bench::Contender> all = ranked({}).contenders;
  ASSERT_EQ(all.size(), 3);
  EXPECT_EQ(all[1].time_over(all[0]), std::nullopt);
  EXPECT_DOUBLE_EQ(all[2].time_over(all[0]).value(), 3);
}

TEST_F(Ranking, TheFrontHasThoseThatNoOtherBeatsOnBoth) {
  std::string front;
  const bench::OpRanking ranking = ranked({});
  for (const bench::Entry& entry : ranking.cases.at(0).ranked)
    front += entry.on_front ? entry.row->target + " " : "";
  EXPECT_EQ(front, "partial rough exact ");
}

}  // namespace
}  // namespace ulpfuzz::test
