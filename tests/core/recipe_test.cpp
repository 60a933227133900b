#include <gmock/gmock.h>

#include <numeric>
#include <set>

#include "core/fill.hpp"
#include "core/recipe_catalog.hpp"
#include "tests/support/golden.hpp"

namespace ulpfuzz {
namespace {

using testing::AllOf, testing::Contains, testing::Each, testing::Ge, testing::Le, testing::Lt;

std::vector<double> values_of(const Recipe& recipe, DType dtype = DType::f32, const Axes& shape = {200, 100},
                              const std::string& name = "x", std::uint64_t seed = 1) {
  const Geometry geometry = lay_out(shape, {});
  std::vector<std::byte> storage(geometry.span() * size_of(dtype));
  fill_from_recipe(plan_fill({.name = name, .dtype = dtype, .recipe = recipe}, seed, geometry),
                   storage.data());
  std::vector<double> values(element_count(shape));
  TensorView{dtype, geometry, storage.data()}.read(0, values);
  return values;
}

std::vector<double> magnitudes_of(const char* name, DType dtype) {
  Recipe recipe = recipe_named(name);
  recipe.sign = Sign::positive;
  return values_of(recipe, dtype);
}

double moment(const std::vector<double>& values, int power, double about = 0) {
  const auto add = [&](double sum, double value) { return sum + std::pow(value - about, power); };
  return std::accumulate(values.begin(), values.end(), 0.0, add) / static_cast<double>(values.size());
}

TEST(Recipe, GoldenHashesHoldOnTheHost) { test::expect_golden_hashes(DeviceKind::cpu); }

TEST(Recipe, ShrinkingADimKeepsTheRemainingValues) {
  for (const RecipeInfo& info : recipe_catalog()) {
    const std::vector<double> large = values_of(info.defaults, DType::f32, {9, 11});
    const std::vector<double> small = values_of(info.defaults, DType::f32, {4, 5});
    for (int i = 0; i < 20; ++i)
      ASSERT_THAT(small[i], testing::NanSensitiveDoubleEq(large[i / 5 * 11 + i % 5])) << info.name;
  }
}

TEST(Recipe, LabelsAndMasksHoldWhatTheyPromise) {
  for (const DType dtype : {DType::i32, DType::i64}) {
    const std::vector<double> labels = values_of({.kind = RecipeKind::labels, .count = 3}, dtype);
    EXPECT_THAT(labels, testing::Each(testing::AnyOf(0, 1, 2)));
    EXPECT_NEAR(moment(labels, 1), 1, 0.02);
    for (const double value : {-100.0, 0.0, 2147483647.0}) EXPECT_EQ(round_to(dtype, value), value);
    EXPECT_EQ(round_to(dtype, -2.9), -2);
  }
  EXPECT_EQ(round_to(DType::i32, 1e10), 2147483647);
  EXPECT_NEAR(moment(values_of({.kind = RecipeKind::labels, .count = 4}, DType::boolean), 1), 0.75, 0.02);
  EXPECT_NEAR(static_cast<double>(std::ranges::count(values_of(recipe_named("masked")), -HUGE_VAL)), 5000,
              300);
}

TEST(Recipe, PaddingHidesTheStartOfEachRow) {
  const std::vector<double> values = values_of({.kind = RecipeKind::padded, .count = 3}, DType::f16, {4, 5});
  for (std::size_t i = 0; i < values.size(); ++i) EXPECT_EQ(values[i] == -HUGE_VAL, i % 5 < 3) << i;
}

TEST(Recipe, SeedAndOperandEachChangeTheValues) {
  EXPECT_NE(values_of({}), values_of({}, DType::f32, {200, 100}, "y"));
  EXPECT_NE(values_of({}), values_of({}, DType::f32, {200, 100}, "x", 2));
}

TEST(Recipe, DistributionsHaveTheirMoments) {
  const std::vector<double> normal = values_of({.scale = 1});
  EXPECT_NEAR(moment(normal, 1), 0, 0.05);
  EXPECT_NEAR(moment(normal, 2), 4, 0.15);
  EXPECT_NEAR(moment(normal, 4) / 16, 3, 0.3);
  EXPECT_NEAR(moment(values_of(recipe_named("uniform")), 2), 1.0 / 3, 0.01);
  EXPECT_NEAR(moment(values_of(recipe_named("one_signed")), 1), 0.5, 0.01);
  EXPECT_NEAR(moment(values_of(recipe_named("large_mean")), 2, 256), 1, 0.05);
}

TEST(Recipe, ExtremesStayInTheirRanges) {
  EXPECT_THAT(values_of(recipe_named("ones")), Each(1));
  EXPECT_THAT(magnitudes_of("near_overflow", DType::f16), Each(AllOf(Ge(8192), Le(65504))));
  EXPECT_THAT(magnitudes_of("subnormal", DType::f16), AllOf(Each(Le(0x1p-13)), Contains(0x1p-24)));
  EXPECT_THAT(magnitudes_of("wide", DType::f32),
              AllOf(Each(AllOf(Ge(0x1p-8), Le(512))), Contains(Ge(256)), Contains(Lt(0x1p-7))));
  EXPECT_NEAR(static_cast<double>(std::ranges::count_if(magnitudes_of("outliers", DType::f32),
                                                        [](double x) { return x >= 256; })),
              200, 50);
  EXPECT_THAT(values_of({.scale = 1000}, DType::e4m3), Each(testing::AnyOf(448, -448)));
}

TEST(Recipe, SpecialHasEverySpecialValue) {
  const std::vector<double> values = values_of(recipe_named("special"));
  EXPECT_THAT(values, AllOf(Contains(INFINITY), Contains(-INFINITY), Contains(testing::IsNan())));
  EXPECT_TRUE(std::ranges::any_of(values, [](double x) { return x == 0 && std::signbit(x); }));
}

TEST(Recipe, CancellingPairsNearlySumToZero) {
  const std::vector<double> values = values_of(recipe_named("cancelling"));
  EXPECT_NEAR(moment(values, 2), 1, 0.1);
  for (std::size_t i = 0; i < values.size(); i += 2) ASSERT_LT(std::fabs(values[i] + values[i + 1]), 0x1p-9);
}

TEST(Recipe, ExactGivesSmallWholeNumbers) {
  const std::vector<double> values = values_of({.kind = RecipeKind::exact, .spread = 1, .one_in = 4});
  EXPECT_EQ(std::set(values.begin(), values.end()), (std::set<double>{-2, -1, 0, 1, 2}));
  EXPECT_NEAR(static_cast<double>(std::ranges::count(values, 0)), 15'000, 300);
}

// One word for each query, with 1 for a key that it sees.
std::string seen_through(const MaskPattern& pattern) {
  const std::vector<double> values =
      values_of({.kind = RecipeKind::mask, .pattern = pattern}, DType::boolean, {3, 5});
  std::string text;
  for (std::size_t i = 0; i < values.size(); ++i)
    text += std::string(i > 0 && i % 5 == 0 ? " " : "") + (values[i] != 0 ? "1" : "0");
  return text;
}

TEST(Recipe, MasksAreCausalWindowsAndBlocks) {
  EXPECT_EQ(seen_through({}), "11111 11111 11111");
  EXPECT_EQ(seen_through({.after = 0}), "10000 11000 11100");
  EXPECT_EQ(seen_through({.shift = 2, .after = 0}), "11100 11110 11111");
  EXPECT_EQ(seen_through({.shift = 2, .before = 1, .after = 0}), "01100 00110 00011");
  EXPECT_EQ(seen_through({.before = 1, .after = 1}), "11000 11100 01110");
  EXPECT_EQ(seen_through({.block = 2}), "11000 11000 00110");
}

TEST(Recipe, AMaskHidesWithItsValueOrTheLowestNumber) {
  Recipe causal = recipe_named("mask");
  causal.pattern.after = 0;
  EXPECT_THAT(values_of(causal, DType::f16, {2, 2}), testing::ElementsAre(0, -HUGE_VAL, 0, 0));
  set_value(causal, -1e300);
  EXPECT_THAT(values_of(causal, DType::f16, {2, 2}), testing::ElementsAre(0, -65504, 0, 0));
}

TEST(Recipe, EachSampleHasItsOwnPaddingForAllItsQueries) {
  const std::vector<double> values = values_of(
      {.kind = RecipeKind::mask, .pattern = {.left_pad = 2, .length = 8}}, DType::boolean, {200, 2, 10});
  std::set<std::pair<Index, Index>> stretches;
  for (auto row = values.begin(); row != values.end(); row += 20) {
    EXPECT_TRUE(std::equal(row, row + 10, row + 10));
    const auto first = std::find(row, row + 10, 1);
    const auto end = std::find(first, row + 10, 0);
    EXPECT_EQ(std::count(row, row + 10, 1), end - first);
    stretches.emplace(first - row, end - row);
  }
  EXPECT_EQ(stretches.size(), 3 * 5);
  EXPECT_EQ(*stretches.begin(), std::pair(Index{0}, Index{4}));
  EXPECT_EQ(*stretches.rbegin(), std::pair(Index{2}, Index{8}));
}

}  // namespace
}  // namespace ulpfuzz
