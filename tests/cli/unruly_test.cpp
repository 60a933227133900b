// A user's module in an installed tree, with targets that misbehave.
#include <gmock/gmock.h>

#include <cfenv>
#include <nlohmann/json.hpp>

#include "check/runs.hpp"
#include "core/files.hpp"
#include "tests/support/command.hpp"

namespace ulpfuzz::test {
namespace {

using testing::Contains, testing::ElementsAre;

class Unruly : public testing::Test {
 protected:
  void SetUp() override {
    const Ran install = scratch.shell(shell_word(ULPFUZZ_CMAKE) + " --install " +
                                      shell_word(ULPFUZZ_BUILD_DIR) + " --prefix \"$PWD\"");
    ASSERT_EQ(install.status, 0) << install.err;
    std::filesystem::copy(ULPFUZZ_UNRULY_MODULE, scratch.path() / "lib/ulpfuzz/targets/unruly.so");
  }

  std::vector<std::string> kinds_found(const std::string& variant) const {
    const Ran search = scratch.shell("bin/ulpfuzz fuzz --runs 500 --seed 2 --deadline 1s --json --out " +
                                     variant + " unruly.relu." + variant);
    EXPECT_EQ(search.status, 1) << search.err;
    const Json results = search.json();
    std::vector<std::string> kinds;
    for (const Json& finding : results.at("findings")) kinds.push_back(finding.at("kind"));
    return kinds;
  }

  Scratch scratch;
};

TEST_F(Unruly, AFailureInSupportsIsTheTargets) {
  EXPECT_THAT(kinds_found("supports_aborts"), ElementsAre("crash"));
  EXPECT_THAT(kinds_found("supports_throws"), ElementsAre("crash"));
  EXPECT_THAT(kinds_found("supports_hangs"), ElementsAre("hang"));
}

TEST_F(Unruly, ARareFailureIsConfirmed) {
  EXPECT_THAT(kinds_found("rarely_wrong"), Contains("nondeterministic"));
}

TEST_F(Unruly, ACrashDoesNotLoseItsBatchsOtherFindings) {
  EXPECT_THAT(kinds_found("wrong_or_aborts"), testing::IsSupersetOf({"wrong", "crash"}));
}

TEST_F(Unruly, TheSearchWaitsForFewRunsOfACallThatIsOnlySlow) {
  scratch.write("given/slow.json", R"({"target": "unruly.relu.dawdles", "dims": {"rows": 1, "cols": 123}})");
  const Ran search = scratch.shell(
      "bin/ulpfuzz fuzz unruly.relu.dawdles --corpus given --dims cols=1 --runs 20 --deadline 2s --json");
  ASSERT_EQ(search.status, 3) << search.err;
  EXPECT_THAT(search.err, testing::HasSubstr("missed its deadline, but not again alone"));
  EXPECT_THAT(search.json().at("unconfirmed"), ElementsAre("unruly.relu.dawdles.hang.deadline"));
  // One in the search, pairs of 0.6 s for one deadline, and eight in the search for earlier calls.
  EXPECT_THAT(std::stoi(scratch.shell("wc -l < calls").out), testing::AllOf(testing::Ge(3), testing::Le(17)));
}

TEST_F(Unruly, OneLaneMakesOneCallAtATime) {
  const Ran search =
      scratch.shell("bin/ulpfuzz fuzz unruly.relu.solitary --lanes 1 --runs 129 --seed 1 --json");
  ASSERT_EQ(search.status, 0) << search.err;
  EXPECT_EQ(search.json().at("restarts"), 0);
}

TEST_F(Unruly, ATargetThatDiesOnEveryGiantAskedForIsGivenUp) {
  if (case_memory_limit() < Index{8} << 30) GTEST_SKIP() << "no room for such a case";
  const Ran search = scratch.shell(
      "bin/ulpfuzz fuzz unruly.relu.supports_no_giant --dims rows=65536,cols=8200 --runs 50 --json");
  ASSERT_EQ(search.status, 1) << search.err;
  EXPECT_THAT(search.json().at("dropped"), ElementsAre("unruly.relu.supports_no_giant"));
  EXPECT_LE(search.json().at("restarts"), 5);
}

TEST_F(Unruly, TimeSpentSuspendedIsNotAHang) {
  const Ran check = scratch.shell(
      "setsid bin/ulpfuzz check unruly.relu.suspends --deadline 2s & group=$!; "
      "until grep -qs '^State:.T' /proc/$group/status; do sleep 0.05; done; "
      "sleep 3; kill -CONT -- -$group; wait $group");
  EXPECT_EQ(check.status, 0) << check.out << check.err;
}

TEST_F(Unruly, AModuleWhoseNamesCannotBeTypedSaysSo) {
  const Ran list = scratch.shell("mv lib/ulpfuzz/targets/{unruly,other}.so && bin/ulpfuzz list other.relu");
  EXPECT_EQ(list.status, 3);
  EXPECT_THAT(list.err, testing::HasSubstr("needs a name that begins 'other.'"));
}

TEST(FloatMode, IsRestoredAfterATargetChangesIt) {
  const std::vector<Target> targets = load_module(ULPFUZZ_UNRULY_MODULE);
  const Harness harness(*std::ranges::find(targets, "unruly.relu.leaves_rounding", &Target::name));
  const Case test_case = harness.default_case();
  StreamContext context;
  Arena arena(context.queue(DeviceKind::cpu));
  HostRuns host_runs(harness, test_case, context, arena);
  host_runs.execute(kNanPoison, kFirstRun);
  EXPECT_EQ(std::fegetround(), FE_TONEAREST);
}

}  // namespace
}  // namespace ulpfuzz::test
