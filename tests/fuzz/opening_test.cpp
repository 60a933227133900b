#include "fuzz/search/opening.hpp"

#include <gmock/gmock.h>

#include <set>

#include "check/limits/limits.hpp"
#include "fuzz/search/generator.hpp"
#include "kernels/runtime/catalog.hpp"

namespace ulpfuzz {
namespace {

using testing::IsSupersetOf;

constexpr double kDefaultRuns = 2000;

Target python_target(const std::string& op, TargetLimits limits = {}) {
  Target target{.name = "opened." + op, .op = op, .dtypes = {"f32", "bf16"}, .limits = std::move(limits)};
  target.worker_kind = WorkerKind::python;
  return target;
}

std::vector<Case> opening_of(const Harness& harness, double runs = kDefaultRuns, std::uint64_t seed = 11) {
  const OpeningPlan plan(harness, opening_budget(harness, runs, HUGE_VAL), seed);
  std::vector<Case> items;
  for (Index number = 0; number < plan.size(); ++number) {
    if (std::optional<Case> test_case = plan.make(number)) items.push_back(std::move(*test_case));
  }
  return items;
}

bool has_at_least(const std::vector<Case>& items, const std::map<std::string, Index>& least) {
  return std::ranges::any_of(items, [&](const Case& test_case) {
    return std::ranges::all_of(least,
                               [&](const auto& dim) { return test_case.dim(dim.first) >= dim.second; });
  });
}

std::set<Index> extents_of(const std::vector<Case>& items, const std::string& dim) {
  std::set<Index> extents;
  for (const Case& test_case : items) extents.insert(test_case.dim(dim));
  return extents;
}

TEST(Opening, IsLargeInAllDimsTogetherAndTall) {
  constexpr Index kTall = (1 << 23) + 1;
  const std::map<std::string, std::vector<std::map<std::string, Index>>> wanted{
      {"matmul",
       {{{"m", 1024}, {"n", 1024}, {"k", 1024}},
        {{"batch", 4}, {"m", 384}, {"n", 384}, {"k", 384}},
        {{"m", kTall}, {"n", 2}, {"k", 2}},
        {{"k", kTall}}}},
      {"scaled_dot_product_attention",
       {{{"queries", 768}, {"keys", 768}, {"head_dim", 64}},
        {{"batch", 2}, {"heads", 4}, {"queries", 128}, {"keys", 128}, {"head_dim", 128}}}},
      {"scaled_dot_product_attention_backward", {{{"queries", 512}, {"keys", 512}, {"head_dim", 64}}}},
      {"conv2d", {{{"n", 2}, {"c", 64}, {"h", 56}, {"w", 56}, {"k", 64}, {"r", 3}}}},
      {"layer_norm", {{{"rows", 4096}, {"cols", 4096}}, {{"rows", kTall}, {"cols", 2}}}},
      {"cross_entropy", {{{"rows", 2048}, {"cols", 2048}}, {{"rows", kTall}, {"cols", 2}}}},
      {"cumsum", {{{"rows", kTall}, {"cols", 2}}, {{"cols", kTall}}}}};
  for (const auto& [op, shapes] : wanted) {
    const Target target = python_target(op);
    const std::vector<Case> items = opening_of(Harness(target));
    for (const auto& shape : shapes)
      EXPECT_TRUE(has_at_least(items, shape)) << op << testing::PrintToString(shape);
  }
}

TEST(Opening, HasModelSizesInEachDtypeOnNormalData) {
  const Target norm = python_target("rms_norm");
  for (const DType dtype : {DType::f32, DType::bf16}) {
    std::vector<Case> items = opening_of(Harness(norm));
    std::erase_if(items, [&](const Case& test_case) { return test_case.operands.front().dtype != dtype; });
    EXPECT_THAT(extents_of(items, "cols"),
                IsSupersetOf({768, 3584, 5120, 11008, 28672, 30522, 152064, 256000}));
    EXPECT_TRUE(has_at_least(items, {{"rows", 1024}, {"cols", 1024}}));
    for (const Case& test_case : items) ASSERT_EQ(test_case.operands.front().recipe.kind, RecipeKind::normal);
  }
  const Target attention = python_target("scaled_dot_product_attention");
  const std::vector<Case> items = opening_of(Harness(attention));
  EXPECT_THAT(extents_of(items, "head_dim"), IsSupersetOf({40, 80, 96, 160, 256}));
  EXPECT_THAT(extents_of(items, "keys"), IsSupersetOf({77, 197, 1500, 4096, 8192}));
  EXPECT_THAT(extents_of(items, "heads"), IsSupersetOf({12, 32, 40}));
  EXPECT_TRUE(std::ranges::any_of(items, [](const Case& test_case) {
    return test_case.attribute("is_causal") == 1 && test_case.dim("keys") >= 256;
  }));
}

TEST(Opening, KeepsToLimitsAndReachesTheirEnds) {
  const Target target =
      python_target("softmax", {.dims = {{.dim = "cols", .high = 40'000, .multiple_of = 64}}});
  const Harness harness(target);
  const std::vector<Case> items = opening_of(harness);
  for (const Case& test_case : items) ASSERT_EQ(harness.refusal(test_case), std::nullopt);
  EXPECT_THAT(extents_of(items, "cols"), IsSupersetOf({4096, 32000, 40'000}));
}

TEST(Opening, OfAShortSearchIsCheapAndStillHasALargeCase) {
  for (const Target* target : match_targets("cpu.*")) {
    const Harness& harness = harness_for(target->name);
    const std::vector<Case> items = opening_of(harness, 40);
    double cost = 0;
    double most = 0;
    for (const Case& test_case : items) {
      ASSERT_TRUE(is_valid(harness, test_case));
      cost += harness.cost(test_case);
      most = std::max(most, harness.cost(test_case));
    }
    EXPECT_LE(items.size(), 20U) << target->name;
    EXPECT_LT(cost, 0.4e9) << target->name;
    EXPECT_GT(most, 10e6) << target->name;
  }
}

TEST(Opening, ANewWorkerGoesOnWhereTheLastOneStopped) {
  const Harness& harness = harness_for("cpu.sum");
  const auto cases_from = [&](Index taken) {
    OpeningSchedule schedule({&harness}, {.seed = 5, .runs = 200, .taken = {{"cpu.sum", taken}}});
    std::vector<Case> items;
    while (const auto turn = schedule.take_turn({.runs = 200}, [](const Harness&) { return 8; }))
      items.insert(items.end(), turn->cases.begin(), turn->cases.end());
    return items;
  };
  const std::vector<Case> all = cases_from(0);
  ASSERT_GT(all.size(), 10U);
  EXPECT_TRUE(cases_from(2) == std::vector(all.begin() + 2, all.end()));
}

}  // namespace
}  // namespace ulpfuzz
