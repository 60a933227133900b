#include "tests/support/campaigns.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "core/files.hpp"
#include "tests/support/command.hpp"

namespace ulpfuzz::test {
namespace {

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
  const Ran search =
      scratch.ulpfuzz(fmt::format("fuzz {} --seed 1 --runs {} --out night {}", bug.target, bug.runs, flags) +
                      (bug.severity == "defect" ? " --stop-at-defect" : ""));
  ASSERT_EQ(search.status, 1) << search.err;
  ASSERT_THAT(kinds_in(search.json()), testing::Contains(wanted));
  const Ran replay = scratch.ulpfuzz("replay night" + flags);
  ASSERT_EQ(replay.status, 1) << replay.err;
  EXPECT_THAT(kinds_in(replay.json()), testing::Contains(wanted));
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

}  // namespace ulpfuzz::test
