#include <fmt/core.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "findings/folder_lock.hpp"
#include "tests/support/command.hpp"

namespace ulpfuzz::test {
namespace {

using testing::HasSubstr;

// A run of a target that only another machine has, with one finding, in the form of the first release.
void write_foreign_run(const Scratch& scratch, const std::string& folder, int seed, int cases,
                       const Json& more = Json::object(), const std::string& symptom = "outside-budget") {
  const std::string path = fmt::format("{}/findings/far.exp.wrong.{}.{:08}.json", folder, symptom, seed);
  Json finding{{"target", "far.exp"},
               {"kind", "wrong"},
               {"severity", "defect"},
               {"symptom", symptom},
               {"case", {{"target", "far.exp"}}}};
  scratch.write(path, finding.dump());
  finding.update({{"path", path}, {"hits", 3}, {"found_after", 0.5}});
  const Json target{{"name", "far.exp"},
                    {"op", "exp"},
                    {"cases", cases},
                    {"elements", cases},
                    {"environment", {{"libraries", "far 1.0"}}}};
  Json summary{{"format", 1},
               {"seed", seed},
               {"seconds", cases},
               {"cases", cases},
               {"interrupted", false},
               {"findings", Json::array({finding})},
               {"targets", Json::array({target})}};
  summary.update(more);
  scratch.write(fmt::format("{}/summary-{}.json", folder, seed), summary.dump());
}

std::string fingerprint(const Scratch& scratch, const std::string& folders) {
  return scratch.shell("find " + folders + " -type f | sort | xargs cksum").out;
}

TEST(Merge, NoRunCountsTwice) {
  const Scratch scratch;
  write_foreign_run(scratch, "a", 1, 100);
  write_foreign_run(scratch, "b", 2, 20);
  const std::string sources = fingerprint(scratch, "a b");
  const auto merge = [&](const std::string& arguments) {
    const Ran ran = scratch.ulpfuzz("merge --json " + arguments);
    EXPECT_EQ(ran.status, 1) << ran.err;
    const Json sum = ran.json();
    EXPECT_EQ(sum.at("cases"), 120) << arguments;
    EXPECT_EQ(sum.at("runs").size(), 2) << arguments;
    EXPECT_EQ(sum.at("findings").size(), 1) << arguments;
    EXPECT_EQ(sum.at("findings").at(0).at("hits"), 6) << arguments;
    EXPECT_TRUE(
        std::filesystem::exists(scratch.path() / sum.at("findings").at(0).at("path").get<std::string>()));
  };
  merge("a b --out m");
  const std::string once = fingerprint(scratch, "m");
  merge("b a a m --out m");
  EXPECT_EQ(fingerprint(scratch, "m"), once);
  ASSERT_EQ(scratch.shell("cp -r a copy && ulpfuzz merge b --out late").status, 1);
  merge("copy a --out late");
  merge("m late b --out again");
  for (const std::string folder : {"m", "late", "again"}) {
    EXPECT_EQ(scratch.shell("cd " + folder + " && ls findings/* duplicates/*/*").out,
              "duplicates/findings/far.exp.wrong.outside-budget.00000002.json\n"
              "findings/far.exp.wrong.outside-budget.00000001.json\n");
  }
  EXPECT_EQ(fingerprint(scratch, "a b"), sources);
}

TEST(Merge, ARunCountsAsFarAsItGot) {
  const Scratch scratch;
  write_foreign_run(scratch, "night/shard-0", 1, 100, {{"id", "abc"}, {"state", "running"}}, "early");
  const Ran early =
      scratch.shell("mkdir night/shard-1 && cp -r night stale && ulpfuzz merge night --out night --json");
  EXPECT_EQ(early.json().at("cases"), 100);
  EXPECT_THAT(early.err,
              testing::AllOf(HasSubstr("seed 1 has not finished"), HasSubstr("shard-1 has not started")));

  write_foreign_run(scratch, "night/shard-0", 1, 300, {{"id", "abc"}}, "late");
  const Json late =
      scratch.shell("rmdir {night,stale}/shard-1 && ulpfuzz merge night stale --out night --json").json();
  EXPECT_EQ(late.at("cases"), 300);
  EXPECT_EQ(late.at("state"), "finished");
  EXPECT_EQ(late.at("findings").size(), 2);
}

TEST(Merge, RunsWithOneSeedAreBothKept) {
  const Scratch scratch;
  write_foreign_run(scratch, "a", 1, 100);
  write_foreign_run(scratch, "b", 1, 20);
  EXPECT_THAT(scratch.ulpfuzz("merge a b --out m").err, HasSubstr("Several runs have the seed 1"));
  EXPECT_EQ(scratch.ulpfuzz("merge m --out n --json").json().at("cases"), 120);
}

TEST(Merge, AFailedRunIsNeverClean) {
  const Scratch scratch;
  write_foreign_run(scratch, "a", 1, 100, {{"findings", Json::array()}});
  write_foreign_run(scratch, "b", 2, 100, {{"findings", Json::array()}, {"failure", "the disk is full"}});
  EXPECT_EQ(scratch.ulpfuzz("merge a --out m").status, 0);
  const Ran merge = scratch.ulpfuzz("merge b --out m");
  EXPECT_EQ(merge.status, 3);
  EXPECT_THAT(merge.err, HasSubstr("the disk is full"));
}

TEST(Merge, AShardThatNeverReportedIsNeverClean) {
  const Scratch scratch;
  write_foreign_run(scratch, "a/shard-0", 1, 100, {{"findings", Json::array()}});
  scratch.write("a/shard-1/slurm.log", "");
  const Ran merge = scratch.ulpfuzz("merge a --out m --json");
  EXPECT_EQ(merge.status, 3);
  EXPECT_EQ(merge.json().at("not_started"), Json::array({"a/shard-1"}));
  EXPECT_THAT(scratch.shell("cat m/summary-merged.txt").out, HasSubstr("a/shard-1 has not started"));
  write_foreign_run(scratch, "a/shard-1", 2, 50,
                    {{"findings", Json::array()}, {"id", "b"}, {"state", "running"}});
  EXPECT_EQ(scratch.ulpfuzz("merge a --out m").status, 3);
  write_foreign_run(scratch, "a/shard-1", 2, 100, {{"findings", Json::array()}, {"id", "b"}});
  EXPECT_EQ(scratch.ulpfuzz("merge a --out m --json > sum && mv sum m/summary-merged.json").status, 0);
  EXPECT_EQ(scratch.ulpfuzz("merge m --out m --json").json().at("cases"), 200);
}

TEST(Merge, AShardDoesNotTakeAnotherCommandsResultForItsOwn) {
  const Scratch scratch;
  const std::string shard = " --runs 100 --seed 5 --out part --shard 0";
  EXPECT_EQ(scratch.ulpfuzz("fuzz libm.relu" + shard).status, 0);
  EXPECT_EQ(scratch.ulpfuzz("fuzz planted.cpu.relu.clobbers_input" + shard).status, 1);
}

TEST(Merge, BadInputIsRefusedBeforeAnythingIsWritten) {
  const Scratch scratch;
  write_foreign_run(scratch, "a/shard-0", 1, 100);
  scratch.write("cut/summary-1.json", R"({"format": 1, "se)");
  scratch.write("plain/notes.txt", "");
  const FolderLock lock(scratch.path() / "busy");
  const std::pair<const char*, const char*> refusals[] = {
      {"a cut --out m", "cut/summary-1.json: not valid JSON"},
      {"a plain --out m", "not the folder of a campaign"},
      {"a missing --out m", "missing: cannot read the folder"},
      {"a --out a/shard-0", "is a shard of a"},
      {"a --out busy", "busy is in use"},
      {"a", "--out is required"}};
  const std::string before = fingerprint(scratch, "*");
  for (const auto& [arguments, message] : refusals) {
    const Ran merge = scratch.ulpfuzz(std::string("merge ") + arguments);
    EXPECT_EQ(merge.status, 2) << arguments;
    EXPECT_THAT(merge.err, HasSubstr(message));
  }
  EXPECT_EQ(fingerprint(scratch, "*"), before);
}

TEST(Merge, TheResultIsAnOrdinaryCampaign) {
  const Scratch scratch;
  const std::string search = "ulpfuzz fuzz planted.cpu.relu.clobbers_input --runs 100 --out night --seed 1 ";
  ASSERT_EQ(scratch.shell(search + "--shard 0; " + search + "--shard 1").status, 1);
  const std::string shards = fingerprint(scratch, "night/shard-*");
  EXPECT_EQ(scratch.shell(search + "--shard 1").status, 1);
  EXPECT_EQ(fingerprint(scratch, "night/shard-*"), shards);

  const Json sum = scratch.ulpfuzz("merge night --out night --json").json();
  EXPECT_EQ(sum.at("cases"), 200);
  EXPECT_EQ(scratch.ulpfuzz("replay night --json").json().at("results").size(), sum.at("findings").size());
  ASSERT_EQ(scratch.shell("ulpfuzz merge night --out m; rm -r night; test -n \"$(ls m/corpus)\"").status, 0);
  EXPECT_EQ(scratch.ulpfuzz("minimize m --out m --no-verify").status, 1);
  EXPECT_EQ(scratch.ulpfuzz("fuzz libm.relu --runs 50 --seed 1 --out m").status, 0);
  EXPECT_EQ(scratch.ulpfuzz("merge m --out m --json").json().at("cases"), 250);
}

}  // namespace
}  // namespace ulpfuzz::test
