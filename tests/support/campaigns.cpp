#include "tests/support/campaigns.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "check/checker.hpp"
#include "core/files.hpp"
#include "findings/finding.hpp"
#include "tests/support/command.hpp"

namespace ulpfuzz::test {
namespace {

constexpr int kMostSeeds = 8;

std::vector<std::string> kinds_in(const Json& results) {
  std::vector<std::string> kinds;
  for (const Json& finding : results.at("findings")) {
    kinds.push_back(finding.at("kind").get<std::string>() + "/" + finding.at("severity").get<std::string>());
  }
  return kinds;
}

}  // namespace

std::string test_name(const testing::TestParamInfo<PlantedBug>& test) {
  std::string name = test.param.target;
  std::ranges::replace(name, '.', '_');
  return name;
}

void expect_found(const PlantedBug& bug) {
  const Scratch scratch;
  const std::string wanted = bug.kind + "/" + bug.severity;
  const std::string flags = bug.kind == "hang" ? " --strict --json --deadline 1s" : " --strict --json";
  // A search ends at its first defect, and one mistake can show as two kinds: a half sum also overflows.
  std::vector<std::string> kinds;
  for (int seed = bug.seed; seed < bug.seed + kMostSeeds && std::ranges::count(kinds, wanted) == 0; ++seed) {
    const Ran search = scratch.ulpfuzz(
        fmt::format("fuzz {} --seed {} --runs {} --out night {}", bug.target, seed, bug.runs, flags) +
        (bug.severity == "defect" ? " --stop-at-defect" : ""));
    ASSERT_EQ(search.status, 1) << search.err;
    kinds = kinds_in(search.json());
  }
  ASSERT_THAT(kinds, testing::Contains(wanted));
  const Ran replay = scratch.ulpfuzz("replay night" + flags);
  ASSERT_EQ(replay.status, 1) << replay.err;
  EXPECT_THAT(kinds_in(replay.json()), testing::Contains(wanted));

  const std::string group = fmt::format("night/findings/{}.{}.*", bug.target, bug.kind);
  const Ran minimize = scratch.ulpfuzz(fmt::format("minimize $(ls {} | grep {} hazard | head -n 1){}", group,
                                                   bug.severity == "defect" ? "-v" : "", flags));
  ASSERT_EQ(minimize.status, 1) << minimize.err;
  const Json result = minimize.json();
  EXPECT_EQ(result.at("kind"), bug.kind);
  EXPECT_EQ(result.at("ending"), "finished");
  for (const auto& entry :
       std::filesystem::directory_iterator(scratch.path() / result.at("folder").get<std::string>()))
    EXPECT_NE(entry.path().extension(), ".bin");
  if (!bug.smallest.empty()) {
    EXPECT_EQ(compact_text(result.at("dims")), bug.smallest);
  }
  if (result.at("verification") == "unverified: nvcc was not found") GTEST_SKIP() << "no nvcc";
  expect_working_repros(result);
}

void expect_working_repros(const Json& result) {
  EXPECT_EQ(result.at("verified"), true) << result.at("verification");
  // Where timing decides, a case that passed 500 times may yet fail in another program.
  const bool is_a_race = result.at("kind") == "nondeterministic" &&
                         result.at("target").get<std::string>().find(".cpu.") == std::string::npos;
  if (result.at("passing").is_null() || is_a_race) return;
  EXPECT_EQ(result.at("passing").at("verified"), true) << result.at("passing");
}

void expect_clean(const std::string& patterns, Index runs) {
  const Ran search = Scratch().ulpfuzz(fmt::format("fuzz {} --seed 1 --runs {} --json", patterns, runs));
  ASSERT_EQ(search.status, 0) << search.err << search.out;
  const Json results = search.json();
  EXPECT_THAT(kinds_in(results), testing::Not(testing::Contains("spike/hazard")));
  EXPECT_EQ(results.at("restarts"), 0);
  for (const Json& target : results.at("targets")) EXPECT_GT(target.at("cases"), 0) << target.at("name");
}

void expect_corpus_verdicts(const std::string& device) {
  int replayed = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(corpus_folder() / device)) {
    if (!entry.is_regular_file()) continue;
    const std::string expected = entry.path().parent_path().filename();
    const Ran replay = Scratch().ulpfuzz("replay --json " + shell_word(entry.path().string()));
    // GPU pipelines need cuDNN, which is optional.
    if (device != "cpu" && replay.err.find("not available") != std::string::npos) continue;
    ASSERT_LE(replay.status, 1) << replay.err;
    if (expected == "pass") {
      EXPECT_EQ(replay.status, 0) << entry.path();
    } else {
      EXPECT_THAT(kinds_in(replay.json()), testing::Contains(testing::StartsWith(expected + "/")))
          << entry.path();
    }
    ++replayed;
  }
  EXPECT_GT(replayed, 0);
}

void expect_starting_cases(const std::string& device) {
  Checker checker;
  int judged = 0;
  for (const auto& entry : std::filesystem::directory_iterator(corpus_folder() / "start" / device)) {
    const std::filesystem::path& path = entry.path();
    try {
      const Case test_case = read_case(path);
      EXPECT_EQ(test_case.op, path.stem());
      const Outcome outcome = checker.check(harness_for(test_case.target), test_case, Effort::search);
      EXPECT_EQ(outcome.status, Status::judged) << path << outcome.reason;
      EXPECT_FALSE(outcome.has_defect()) << path;
      ++judged;
    } catch (const EnvironmentError& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("the cudnn targets are not available"));
    }
  }
  EXPECT_GT(judged, 0);
}

}  // namespace ulpfuzz::test
