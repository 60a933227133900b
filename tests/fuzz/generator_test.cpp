#include "fuzz/search/generator.hpp"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <set>

#include "core/case_json.hpp"
#include "core/recipe_catalog.hpp"
#include "fuzz/search/mutation.hpp"
#include "fuzz/search/search.hpp"
#include "fuzz/search/selection.hpp"
#include "kernels/runtime/catalog.hpp"
#include "tests/support/cases.hpp"
#include "worker/case_recorder.hpp"

namespace ulpfuzz {
namespace {

TEST(Generator, EveryCaseIsValidAffordableAndSurvivesItsFile) {
  Random random(5);
  for (const Target* target : match_targets("*")) {
    const Harness& harness = harness_for(target->name);
    for (int number = 0; number < 4 * kSizeClasses; ++number) {
      const auto size = static_cast<SizeClass>(number % kSizeClasses);
      Case test_case = draw_case(harness, size, random);
      if (number / kSizeClasses == 0) test_case = mutate_case(harness, test_case, size, random);
      if (number / kSizeClasses == 1)
        test_case = change_call_field(harness, test_case, random.between(0, count_call_fields(test_case) - 1),
                                      size, random);
      const std::string text = compact_text(to_json(test_case));
      ASSERT_LE(harness.cost(test_case),
                cost_limit(size, harness) * (size == SizeClass::tall ? kTallOverdraft : 1))
          << text;
      ASSERT_LT(text.size(), kLongestInput);
      ASSERT_EQ(compact_text(to_json(test::parse_case(text))), text);
    }
  }
}

TEST(Generator, ReachesEveryRecipeAndLayout) {
  const Harness& harness = harness_for("cpu.matmul");
  Random random(6);
  std::set<RecipeKind> kinds;
  std::string layouts;
  bool empty = false;
  for (int number = 0; number < 1000; ++number) {
    const Case test_case = draw_case(harness, SizeClass::tiny, random);
    kinds.insert(test_case.operand("a").recipe.kind);
    layouts += describe(test_case.operand("a").layout) + ";";
    empty = empty || harness.op().work(test_case) == 0;
  }
  EXPECT_EQ(kinds.size(), recipe_catalog().size() - 2) << "all but labels and masks";
  for (const char* word : {"row;", "col;", "pad", "gap", "step", "offset", "broadcast"})
    EXPECT_THAT(layouts, testing::HasSubstr(word));
  EXPECT_TRUE(empty);
}

TEST(Generator, KeepsToTheLayoutsThatATargetTakes) {
  const Harness& harness = harness_for("planted.cpu.relu.past_end");
  Random random(7);
  for (int number = 0; number < 200; ++number)
    ASSERT_EQ(draw_case(harness, SizeClass::small, random).operand("x").layout, Layout{});
}

TEST(Generator, ExtentsFollowEveryRule) {
  Random random(8);
  std::set<Index> extents;
  for (int number = 0; number < 3000; ++number) extents.insert(draw_extent(random, 1 << 20, 1 << 24));
  EXPECT_THAT(extents,
              testing::IsSupersetOf({1 << 22, (1 << 22) - 1, (1 << 22) + 1, 65535 * 64, 65535 * 64 + 1}));
  EXPECT_GE(*extents.begin(), 1 << 20);
  EXPECT_LE(*extents.rbegin(), 1 << 24);
}

TEST(Search, SharesTheCostAmongSizeClasses) {
  Search search(match_targets("cpu.matmul"), 1, {});
  std::array<double, kSizeClasses> spent{};
  double total = 0;
  std::string input;
  for (std::uint64_t seed = 0; total < 10e9; ++seed) {
    input = search.mutate(input, seed);
    const Search::Batch batch = search.decode(input).value();
    // As if it stood for many cases, which keeps the test short.
    const double cost = batch.harness->cost(batch.first) * (runs_alone(batch.size) ? 1 : 20);
    search.charge(batch, cost);
    spent.at(static_cast<int>(batch.size)) += cost;
    total += cost;
  }
  for (int size = 0; size < kSizeClasses; ++size) {
    EXPECT_NEAR(spent.at(size) / total, time_share(static_cast<SizeClass>(size), DeviceKind::cpu), 0.08)
        << size;
  }
}

TEST(Search, IgnoresBytesThatAreNotOneOfItsCases) {
  const Search search(match_targets("cpu.matmul"), 1, {});
  for (const char* input : {"", "\n", "[]", "{}", R"({"case": 1})", R"({"target": "libm.exp"})",
                            R"({"target": "cpu.matmul", "dims": 1})"}) {
    EXPECT_FALSE(search.decode(input).has_value()) << input;
  }
  EXPECT_TRUE(search.decode(R"({"target": "cpu.matmul"})").has_value());
}

TEST(Search, KeepsToItsFocus) {
  Search search(match_targets("cpu.sum"), 1,
                {.expands = true, .focus = parse_focus({"rows=3:5, cols=2k", "m=:9"}, {"float32"})});
  std::set<Index> rows;
  std::string input;
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    Search::Batch batch = search.decode(input = search.mutate(input, seed)).value();
    search.steer(batch);
    search.charge(batch, 1e6);
    for (Index number = 0; number < batch.count; ++number) {
      const Case test_case = batch.make(number);
      search.learn(batch, number, test_case, {.accuracy = {.budget_share = 0.5}});
      rows.insert(test_case.dim("rows"));
      ASSERT_EQ(test_case.dim("cols"), 2000);
      ASSERT_EQ(test_case.operand("x").dtype, DType::f32);
    }
  }
  EXPECT_THAT(rows, testing::ElementsAre(3, 4, 5));
  for (const char* dims : {"rows", "rows=", "rows=5:3", "rows=0", "rows=1:2:3", ""})
    EXPECT_THROW(parse_focus({dims}, {}), InputError) << dims;
}

TEST(Search, AFocusThatEveryTargetFitsLeavesOutNone) {
  Selection selection = select_targets({"cpu.*norm*", "cpu.matmul"});
  const std::size_t targets = selection.targets.size();
  keep_to_focus(parse_focus({}, {"f32"}), selection);
  EXPECT_EQ(selection.targets.size(), targets);
  EXPECT_THAT(selection.notices, testing::IsEmpty());
}

TEST(Leads, FollowRareKernelsAndLargeErrorsButNoFailure) {
  Leads leads;
  Case test_case = harness_for("cpu.sum").default_case();
  const auto note = [&](std::uint64_t seed, const std::string& kernel, bool is_new, Outcome outcome) {
    test_case.seed = seed;
    outcome.launches = {{kernel}};
    leads.note({}, test_case, outcome, std::vector<std::uint64_t>(is_new ? 1 : 0, hash_text(kernel)));
  };
  enum Seed { kCommon, kRare, kLargeError, kFailure };
  for (int done = 0; done < 5000; ++done)
    note(kCommon, "common", done == 0, {.accuracy = {.budget_share = 0.1}});
  note(kRare, "rare", true, {});
  note(kLargeError, "common", false, {.accuracy = {.budget_share = 0.9}});
  note(kFailure, "faulty", true, {.accuracy = {.budget_share = 50}, .violations = {Violation{}}});

  Random random(1);
  std::map<Leads::Source, std::array<int, 4>> chosen;
  for (int done = 0; done < 2000; ++done) {
    const auto [source, parent, field, wanted] = leads.choose(random);
    ++chosen[source].at(parent ? parent->seed : 0);
  }
  EXPECT_GT(chosen[Leads::Source::fresh][0], 500);
  EXPECT_GT(chosen[Leads::Source::rare_kernel][kRare], 8 * chosen[Leads::Source::rare_kernel][kCommon]);
  EXPECT_GT(chosen[Leads::Source::large_error][kLargeError], 100);
  for (const auto& [source, counts] : chosen) EXPECT_EQ(counts[kFailure], 0);
}

TEST(Leads, LearnWhichFieldOfACallChoosesTheKernel) {
  constexpr Index kTelling = 2;
  Leads leads;
  const Case test_case = harness_for("cpu.matmul").default_case();
  Random random(1);
  std::vector<int> chosen(count_call_fields(test_case));
  for (std::uint64_t done = 0; done < 3000; ++done) {
    const Leads::Choice choice = leads.choose(random);
    const bool follows = choice.source == Leads::Source::rare_kernel;
    chosen.at(choice.field) += follows ? 1 : 0;
    const bool is_new = done == 0 || (follows && choice.field == kTelling);
    leads.note(choice, test_case, {}, std::vector<std::uint64_t>(is_new ? 1 : 0, done));
  }
  EXPECT_GT(chosen[kTelling], 1000);
  EXPECT_GT(std::ranges::min(chosen), 5);
}

TEST(Mutation, OfACallFieldChangesThatOneAndKeepsTheAlignment) {
  const Harness& harness = harness_for("openblas.matmul");
  const Case parent = harness.default_case();
  Random random(1);
  std::set<std::vector<bool>> changes;
  for (Index field = 0; field < count_call_fields(parent); ++field) {
    const Case test_case = change_call_field(harness, parent, field, SizeClass::medium, random);
    std::vector<bool> changed{test_case.operands[0].dtype != parent.operands[0].dtype};
    for (const auto& [name, extent] : parent.dims) changed.push_back(test_case.dim(name) != extent);
    for (const auto& [name, value] : parent.attributes) changed.push_back(test_case.attribute(name) != value);
    for (const Operand& each : parent.operands)
      changed.push_back(test_case.operand(each.name).layout != each.layout);
    EXPECT_EQ(std::ranges::count(changed, true), 1) << field;
    EXPECT_EQ((test_case.dim("m") | test_case.dim("n") | test_case.dim("k")) % 16, 0);
    changes.insert(changed);
  }
  EXPECT_EQ(std::ssize(changes), count_call_fields(parent));
}

TEST(Search, ANewKernelOrAHigherErrorIsANewFeature) {
  const Case test_case = harness_for("cpu.matmul").default_case();
  const auto features = [&](const std::string& kernel, unsigned blocks, double share) {
    std::vector<std::uint8_t> counters(1 << 16);
    mark_features(features_of(test_case, SizeClass::small,
                              {.accuracy = {.budget_share = share}, .launches = {{kernel, {blocks, 1, 1}}}}),
                  counters);
    return counters;
  };
  EXPECT_TRUE(features("a", 20, 0.1) == features("a", 21, 0.101));
  EXPECT_FALSE(features("a", 20, 0.1) == features("b", 20, 0.1));
  EXPECT_FALSE(features("a", 20, 0.1) == features("a", 70'000, 0.1));
  EXPECT_FALSE(features("a", 20, 0.1) == features("a", 20, 0.4));
}

}  // namespace
}  // namespace ulpfuzz
