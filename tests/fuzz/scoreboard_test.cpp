#include "fuzz/scoreboard/scoreboard.hpp"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/support/cases.hpp"
#include "tests/support/command.hpp"

namespace ulpfuzz::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string names_of(const std::bitset<kJudges>& alarms) {
  std::string names;
  for (int judge = 0; judge < kJudges; ++judge) {
    if (alarms[judge]) names += (names.empty() ? "" : " ") + std::string(kJudgeNames.at(judge));
  }
  return names;
}

// Who objects if a sound relu of one element gives `got`.
std::string alarms_for(const std::string& x, double got, CaseRun run = {}, const std::string& dtype = "f32") {
  const HostRun host(parse_case(R"({"target": "libm.relu", "dims": {"rows": 1, "cols": 1}, "dtype": ")" +
                                dtype + R"(", "values": ")" + x + "\"}"));
  host.output("out").set({0, 0}, got);
  run.inputs = host.inputs;
  run.outputs = host.outputs;
  Checker checker;
  return names_of(mark_run(host.test_case, run, checker).alarms);
}

Marks marks_of(const std::string& text) {
  Checker checker;
  const Case test_case = parse_case(text);
  return mark_run(test_case, checker.check_and_show(harness_for(test_case.target), test_case), checker);
}

TEST(Rivals, EachObjectsJustPastItsLimit) {
  EXPECT_EQ(alarms_for("1", 1 + 4 * 0x1p-23), "");
  EXPECT_EQ(alarms_for("1", 1 + 5 * 0x1p-23), "4_ulp");
  EXPECT_EQ(alarms_for("1", 1 + 1.11e-5), "4_ulp");
  EXPECT_EQ(alarms_for("1", 1 + 1.15e-5), "assert_close 4_ulp");
  EXPECT_EQ(alarms_for("1", 1 + 3.1e-4), "assert_close 4_ulp");
  EXPECT_EQ(alarms_for("1", 1 + 3.2e-4), "assert_close ggml_nmse 4_ulp");
  EXPECT_EQ(alarms_for("1", 1.019), "assert_close ggml_nmse 4_ulp");
  EXPECT_EQ(alarms_for("1", 1.021), "assert_close allclose ggml_nmse 4_ulp");
  EXPECT_EQ(alarms_for("1", 1 + 1.9e-7, {}, "f64"), "4_ulp");
  EXPECT_EQ(alarms_for("1", 1 + 2.1e-7, {}, "f64"), "assert_close 4_ulp");
}

TEST(Rivals, NanAndInfinityMustOnlyMatch) {
  EXPECT_EQ(alarms_for("nan", NAN), "");
  EXPECT_EQ(alarms_for("inf", HUGE_VAL), "");
  for (const auto& [x, got] : {std::pair{"nan", 0.0}, {"1", NAN}, {"inf", -HUGE_VAL}})
    EXPECT_EQ(alarms_for(x, got), "assert_close allclose ggml_nmse 4_ulp");
}

TEST(Rivals, AreNotBlamedWhereLessPrecisionWasAskedFor) {
  EXPECT_EQ(alarms_for("1", 1.001, {.contract = {.input_format = DType::tf32}}), "");
}

TEST(Rivals, OurOwnSpikeOnASoundTargetIsAFalseAlarm) {
  EXPECT_EQ(alarms_for("1", 1, {{.violations = {{Kind::spike, Severity::hazard, "over-threshold"}}}}),
            "ulpfuzz");
  EXPECT_EQ(alarms_for("1", 1, {{.violations = {{Kind::batch_dependent, Severity::hazard}}}}), "");
}

TEST(Rivals, OnlyGgmlsSentinelsSeeAWritePastTheEnd) {
  const Marks marks = marks_of(R"({"target": "planted.cpu.relu.past_end", "dims": {"rows": 1, "cols": 5}})");
  EXPECT_EQ(names_of(marks.alarms), "ulpfuzz ggml_nmse");
  EXPECT_TRUE(marks.idle.none());
}

TEST(Rivals, AnAlarmThatASoundTargetSetsOffTooFindsNoBug) {
  const Marks marks = marks_of(R"({"target": "planted.cpu.matmul.row_limit", "dims": {"k": 4096}})");
  EXPECT_EQ(names_of(marks.alarms), "assert_close 4_ulp");
  Score score;
  score.add(marks, 1);
  EXPECT_EQ(score.judges[kAssertClose].idle_alarms, 1);
  EXPECT_FALSE(score.judges[kAssertClose].first);
}

Json judges_on(const std::string& arguments) {
  const Scratch scratch;
  const Ran ran = scratch.ulpfuzz("scoreboard --seed 1 --json " + arguments);
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_FALSE(std::filesystem::exists(scratch.path() / "ulpfuzz-out"));
  return ran.json().at("judges");
}

TEST(Scoreboard, CountsMissesAndFalseAlarmsOnBothKindsOfData) {
  const Json judges = judges_on("planted.cpu.relu.{clobbers_input,swallows_nan} --runs 100");
  const auto missed = [&](Judge judge, const char* data) {
    return judges.at(judge).at(data).at("missed").get<std::vector<std::string>>();
  };
  EXPECT_EQ(judges.at(kUlpfuzz).at("fuzzed").at("bugs"), 2);
  EXPECT_THAT(missed(kUlpfuzz, "fuzzed"), ElementsAre());
  EXPECT_THAT(missed(kUlpfuzz, "plain"), ElementsAre(HasSubstr("swallows_nan")));
  EXPECT_THAT(missed(kAllclose, "fuzzed"), ElementsAre(HasSubstr("clobbers_input")));
  EXPECT_THAT(missed(kAllclose, "plain"),
              ElementsAre(HasSubstr("clobbers_input"), HasSubstr("swallows_nan")));
  const Json on_sound = judges_on("cpu.matmul --runs 24");
  EXPECT_EQ(on_sound.at(kUlpfuzz).at("fuzzed").at("sound_cases"), 24);
  EXPECT_EQ(on_sound.at(kUlpfuzz).at("fuzzed").at("false_alarms"), 0);
  EXPECT_GT(on_sound.at(kUlpLimit).at("plain").at("false_alarms"), 0);
}

TEST(Scoreboard, ACrashAndAHangCountForEveryJudge) {
  const Json judges = judges_on("planted.cpu.relu.{illegal_address,endless} --runs 5000 --deadline 0.3s");
  ASSERT_EQ(judges.size(), kJudges);
  for (const Json& judge : judges) {
    for (const char* data : {"fuzzed", "plain"}) EXPECT_EQ(judge.at(data).at("planted_alarms"), 2) << judge;
  }
}

TEST(Scoreboard, PrintsItsTablesAndRefusesPipelines) {
  const Ran ran =
      Scratch().ulpfuzz("scoreboard libm.relu planted.cpu.relu.clobbers_input --runs 40 --seed 1");
  EXPECT_THAT(ran.out, testing::ContainsRegex("assert_close +1 of 1 +1 +0 .0.00%. +0 .0.00%. +0 of 1"));
  EXPECT_EQ(Scratch().ulpfuzz("scoreboard pipeline.cpu.mlp").status, 2);
}

}  // namespace
}  // namespace ulpfuzz::test
