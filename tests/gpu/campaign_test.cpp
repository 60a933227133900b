#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "core/random.hpp"
#include "tests/gpu/gpu_fixture.hpp"
#include "tests/support/command.hpp"

namespace ulpfuzz::test {
namespace {

TEST_F(Gpu, ACampaignOutlivesFaultsAndEndlessKernelsAndBlamesOnlyThem) {
  const Ran search = Scratch().ulpfuzz(
      "fuzz 'cuda.relu*' 'cuda.sum*' planted.cuda.relu.illegal_address planted.cuda.relu.endless --runs 40k "
      "--seed 1 --deadline 2s --json");
  ASSERT_EQ(search.status, 1) << search.err;
  const Json results = search.json();
  std::vector<std::string> blamed;
  for (const Json& finding : results.at("findings")) {
    if (finding.at("severity") == "defect") blamed.push_back(finding.at("target"));
  }
  EXPECT_THAT(blamed, testing::UnorderedElementsAre("planted.cuda.relu.illegal_address",
                                                    "planted.cuda.relu.endless"));
  EXPECT_EQ(results.at("state"), "finished");
  EXPECT_THAT(results.at("errors"), testing::IsEmpty());
}

TEST_F(Gpu, HundredsOfHitsOfTheDroppedTailMakeOneFinding) {
  if (!cublaslt_drops_the_tail()) GTEST_SKIP() << "the fault is known only in cuBLASLt 13.1.0 on Hopper";
  constexpr int kCases = 900;
  Random random(1);
  for (int number = 0; number < kCases; ++number) {
    const Json test_case{{"target", "cublaslt.matmul"},
                         {"dtype", random.pick({"f16,f16,f32", "bf16,bf16,f32"})},
                         {"dims",
                          {{"m", random.pick({8, 16, 64})},
                           {"n", random.pick({1, 1, 8, 16, 64})},
                           {"k", random.pick({11'528, 11'536, 11'560, 25'552, 99'488})}}},
                         {"values", random.pick({"ones", "exact", "exact", "one_signed"})},
                         {"seed", number}};
    scratch.write("given/" + std::to_string(number) + ".json", test_case.dump());
  }
  const Ran search =
      scratch.ulpfuzz("fuzz cublaslt.matmul --corpus given --seed 1 --json --runs " + std::to_string(kCases));
  const Json findings = search.json().at("findings");
  std::vector<Index> hits;
  for (const Json& finding : findings) {
    if (finding.at("severity") == "defect") hits.push_back(finding.at("hits"));
  }
  std::printf("%zu defects, the first with %ld hits\n", hits.size(), hits.empty() ? 0 : hits.front());
  EXPECT_THAT(hits, testing::ElementsAre(testing::Ge(200))) << findings;
}

}  // namespace
}  // namespace ulpfuzz::test
