#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "core/files.hpp"
#include "tests/support/command.hpp"

namespace ulpfuzz::test {
namespace {

using testing::HasSubstr;

constexpr const char* kKnownByHand = R"(// Ours.
{"known": [
  {"target": "libm.relu", "kind": "wrong", "one_in": 5, "reason": "an old fault"},
  {"target": "libm.relu", "kind": "hang", "one_in": 1e6, "reason": "a rare fault"},
  {"target": "cudnn.*", "kind": "wrong", "reason": "elsewhere"}  // The last.
]})";

TEST(KnownFlag, ANightlyJobFailsOnlyOnWhatIsNew) {
  const Scratch scratch;
  scratch.write("known.jsonc", kKnownByHand);
  const std::string search = "fuzz libm.relu planted.cpu.relu.clobbers_input --runs 600 --known known.jsonc ";
  const Ran first = scratch.ulpfuzz(search + "--seed 1 --out first");
  ASSERT_EQ(first.status, 1) << first.err;
  EXPECT_THAT(first.out, testing::AllOf(HasSubstr("NEW     planted.cpu.relu.clobbers_input: memory (defect)"),
                                        HasSubstr("gone    entry 1 (libm.relu wrong): not seen in"),
                                        HasSubstr("unsure  entry 2"), HasSubstr("1 not searched")));

  const Ran accept =
      scratch.ulpfuzz("accept first/findings/* --known known.jsonc --reason 'In place is fine'");
  ASSERT_EQ(accept.status, 0) << accept.err;
  EXPECT_THAT(accept.out, HasSubstr("Added entry 4"));
  const std::string text = scratch.shell("cat known.jsonc").out;
  EXPECT_THAT(text, testing::AllOf(testing::StartsWith("// Ours.\n"), HasSubstr("},  // The last.\n")));
  EXPECT_THAT(scratch.ulpfuzz("accept first --known known.jsonc --reason again").out,
              HasSubstr("Already covered"));
  EXPECT_EQ(scratch.shell("cat known.jsonc").out, text);

  const Ran second = scratch.ulpfuzz(search + "--seed 2 --out second --stop-at-defect --json");
  ASSERT_EQ(second.status, 0) << second.err << second.out;
  EXPECT_EQ(second.json().at("cases"), 600);
  EXPECT_EQ(second.json().at("findings").at(0).at("known"), "In place is fine");
  EXPECT_EQ(second.json().at("known").at("entries").at(3).at("status"), "seen");
  EXPECT_EQ(scratch.ulpfuzz("merge first second --out both --known known.jsonc").status, 0);
  const Ran replay = scratch.ulpfuzz("replay . --known known.jsonc --junit results.xml");
  EXPECT_EQ(replay.status, 0) << replay.err;
  EXPECT_THAT(replay.out, HasSubstr("  known   In place is fine (entry 4)"));
  EXPECT_THAT(scratch.shell("cat results.xml").out, HasSubstr(R"(failures="0")"));

  const Ran third = scratch.ulpfuzz(search + "planted.cpu.relu.skips_tail --seed 3 --out third --json");
  ASSERT_EQ(third.status, 1) << third.err;
  const Json fresh = third.json().at("known").at("new");
  ASSERT_FALSE(fresh.empty());
  for (const Json& finding : fresh) EXPECT_EQ(finding.at("target"), "planted.cpu.relu.skips_tail");
}

TEST(KnownFlag, EveryCommandHeedsTheSmallestCase) {
  const Scratch scratch;
  scratch.write(
      "wide.json",
      R"({"known": [{"target": "planted.*", "kind": "memory", "dims": {"cols": ">= 2"}, "reason": "r"},
      {"target": "planted.*", "kind": ["wrong", "nonfinite", "spike"], "reason": "r"}]})");
  scratch.write("o/corpus/a.json",
                R"({"target": "planted.cpu.relu.skips_tail", "dims": {"rows": 1, "cols": 7}})");
  const Ran search = scratch.shell(
      "ulpfuzz fuzz planted.cpu.relu.skips_tail --time 10m --lanes 1 --out o --known wide.json "
      "--dims cols=2:64 --stop-at-defect & "
      "for _ in $(seq 1200); do grep -qs 'Minimised into.*memory' o/campaign.log && break; sleep 0.1; done; "
      "sleep 0.1; kill $!; wait $!");
  EXPECT_EQ(search.status, 1) << search.err;
  EXPECT_THAT(search.out, HasSubstr("once it is minimised"));
  EXPECT_EQ(scratch.ulpfuzz("replay o --known wide.json").status, 1);

  // As a merge does with a finding that it has joined to another.
  const Ran accept = scratch.shell(
      "mkdir o/duplicates && mv o/findings o/repros o/duplicates && "
      "ulpfuzz accept o/duplicates/findings/*memory* --known k.json --reason r");
  EXPECT_THAT(accept.out, HasSubstr("one_in"));
}

TEST(KnownFlag, AcceptsAtOneTimeLoseNoEntry) {
  const Ran ran = Scratch().shell(
      "for file in " + shell_word((corpus_folder() / "libraries").string()) +
      R"(/cudnn-*.json; do ulpfuzz accept "$file" --known k.json --reason r & done | grep -c '^Added'; grep -c '"reason"' k.json)");
  const std::string added = ran.out.substr(0, ran.out.find('\n') + 1);
  EXPECT_GT(std::stoi(added), 4);
  EXPECT_EQ(ran.out, added + added);
}

TEST(KnownFlag, NothingIsAcceptedWithoutAReason) {
  const Scratch scratch;
  const std::string accept =
      "accept " + shell_word((corpus_folder() / "libraries/cudnn-max-pool-of-minus-inf.json").string()) +
      " --known k.json";
  EXPECT_EQ(scratch.ulpfuzz(accept).status, 2);
  EXPECT_EQ(scratch.ulpfuzz(accept + " --reason ' '").status, 2);
  EXPECT_FALSE(std::filesystem::exists(scratch.path() / "k.json"));

  EXPECT_EQ(scratch.ulpfuzz(accept + " --draft").status, 0);
  const Ran search = scratch.ulpfuzz("fuzz libm.exp --runs 10 --known k.json --out o");
  EXPECT_EQ(search.status, 2);
  EXPECT_THAT(search.err, HasSubstr("--known: k.json: entry 1: it needs a reason"));
  EXPECT_FALSE(std::filesystem::exists(scratch.path() / "o"));
}

TEST(KnownFlag, AcceptLeavesAnotherKindOfFileAlone) {
  const Scratch scratch;
  const std::string text = R"({"target": "libm.exp"})";
  scratch.write("case.json", text);
  EXPECT_THAT(scratch.ulpfuzz("accept case.json --known new.json --reason r").err,
              HasSubstr("it is not a finding"));
  EXPECT_EQ(scratch.ulpfuzz("accept case.json --known case.json --reason r").status, 2);
  EXPECT_EQ(scratch.shell("cat case.json").out, text);
}

}  // namespace
}  // namespace ulpfuzz::test
