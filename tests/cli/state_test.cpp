// Kernels that are right only as the first call of a process.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/support/examples.hpp"

namespace ulpfuzz::test {
namespace {

using testing::HasSubstr, testing::Not;

class State : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::copy(ULPFUZZ_STATEFUL_MODULE, scratch.path() / "k.so"); }

  Ran run(const std::string& arguments) const { return with_own_cache(scratch, "ulpfuzz " + arguments); }

  Ran search(const std::string& kernel) const {
    return run("fuzz k.so::" + kernel +
               " --runs 600 --seed 1 --dims rows=1:8,cols=1:8 --stop-at-defect --json");
  }

  Scratch scratch;
};

struct StatefulKernel {
  const char* name;
  Index earlier_calls;
  Index elements;  // of the smallest case
};

class StateOfEachKind : public State, public testing::WithParamInterface<StatefulKernel> {};

TEST_P(StateOfEachKind, IsADefectWithAReproOfTheFewestCalls) {
  const auto [name, earlier_calls, elements] = GetParam();
  const Ran found = search(name);
  ASSERT_EQ(found.status, 1) << found.err;
  const std::string finding = found.json().at("findings").at(0).at("path");

  const Ran replay = run("replay " + finding);
  EXPECT_EQ(replay.status, 1) << replay.err;
  EXPECT_THAT(replay.out, testing::AllOf(HasSubstr("still fails"), HasSubstr("keeps state between calls")));

  const Ran minimized = run("minimize --json " + finding);
  ASSERT_EQ(minimized.status, 1) << minimized.err;
  const Json result = minimized.json();
  ASSERT_EQ(result.at("earlier_calls").size(), 1);
  EXPECT_EQ(result.at("earlier_calls").at(0).at("times"), earlier_calls);
  EXPECT_EQ(result.at("dims").at("rows").get<Index>() * result.at("dims").at("cols").get<Index>(), elements);
  EXPECT_EQ(result.at("verified"), true) << result.at("verification");
  EXPECT_EQ(result.at("passing").at("verified"), true);
  EXPECT_EQ(run("replay " + result.at("folder").get<std::string>() + "/case.json").status, 1);
}

INSTANTIATE_TEST_SUITE_P(, StateOfEachKind,
                         testing::Values(StatefulKernel{"by_shape", 1, 1}, StatefulKernel{"by_pointer", 1, 1},
                                         StatefulKernel{"uncleared", 1, 1},
                                         StatefulKernel{"first_size", 1, 2},
                                         StatefulKernel{"counter", 700, 1},
                                         StatefulKernel{"three_columns", 1, 1}),
                         [](const auto& each) { return each.param.name; });

TEST_F(State, AHitThatNeverShowsAgainIsNeitherAPassNorFixed) {
  const Ran found = search("once");
  EXPECT_EQ(found.status, 1) << found.err;
  EXPECT_THAT(found.json().at("findings"), testing::IsEmpty());
  EXPECT_THAT(found.json().at("unconfirmed"), Not(testing::IsEmpty()));
  for (const std::string path : {"ulpfuzz-out", "ulpfuzz-out/hits/*wrong*"}) {
    const Ran replay = run("replay " + path);
    EXPECT_EQ(replay.status, 2) << replay.err;
    EXPECT_THAT(replay.out, testing::AllOf(HasSubstr("unconfirmed: "), Not(HasSubstr("fixed"))));
  }
}

TEST_F(State, OneReplayedCaseMayNotSpoilTheNext) {
  for (const std::string value : {"1", "2"}) {
    scratch.write("cases/" + value + ".json",
                  Json{{"target", "k.by_shape"}, {"source", "k.so"}, {"values", value}}.dump());
    EXPECT_EQ(run("replay cases/" + value + ".json").status, 0);
  }
  const Ran both = run("replay cases");
  EXPECT_EQ(both.status, 1) << both.err;
  EXPECT_THAT(both.out, HasSubstr("keeps state between calls"));
}

}  // namespace
}  // namespace ulpfuzz::test
