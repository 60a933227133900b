#include "check/limits/limits.hpp"

#include <gmock/gmock.h>

#include <set>

#include "bench/timing/shapes.hpp"
#include "core/error.hpp"
#include "fuzz/search/generator.hpp"
#include "fuzz/search/mutation.hpp"

namespace ulpfuzz {
namespace {

Target target_with_limits(const std::string& op, TargetLimits limits) {
  return {.name = "limited." + op, .op = op, .dtypes = {"f32"}, .limits = std::move(limits)};
}

// The sizes of one dim in fresh and mutated cases of every class, none of which may be refused.
std::set<Index> sizes_drawn(const Target& target, const std::string& dim) {
  const Harness harness(target);
  EXPECT_EQ(harness.refusal(harness.default_case()), std::nullopt);
  std::set<Index> sizes;
  Random random(3);
  for (int number = 0; number < 40 * kSizeClasses; ++number) {
    const auto size = static_cast<SizeClass>(number % kSizeClasses);
    if (!has_cases(harness, size)) continue;
    const Case fresh = draw_case(harness, size, random);
    for (const Case& test_case :
         {fresh, mutate_case(harness, fresh, size, random),
          change_call_field(harness, fresh, random.between(0, count_call_fields(fresh) - 1), size, random)}) {
      EXPECT_EQ(harness.refusal(test_case), std::nullopt);
      EXPECT_LE(harness.cost(test_case), cost_limit(size, harness) * kTallOverdraft);
      sizes.insert(test_case.dim(dim));
    }
  }
  return sizes;
}

TEST(Limits, TheSearchKeepsToThemAndStillVaries) {
  const auto cols = [](DimLimit limit) {
    limit.dim = "cols";
    return sizes_drawn(target_with_limits("softmax", {.dims = {limit}}), "cols");
  };
  EXPECT_GT(cols({.multiple_of = 1024}).size(), 30U);
  EXPECT_GT(cols({.low = 500, .high = 600}).size(), 50U);
  EXPECT_EQ(cols({.low = 100, .high = 4096, .power_of_two = true}),
            (std::set<Index>{128, 256, 512, 1024, 2048, 4096}));
  const Target attention = target_with_limits(
      "scaled_dot_product_attention",
      {.dims = {{.dim = "head_dim", .one_of = {128, 64}}, {.dim = "keys", .equal_to = "queries"}},
       .fixed_attributes = {"scale"},
       .needed_operands = {"attn_mask"}});
  EXPECT_EQ(sizes_drawn(attention, "head_dim"), (std::set<Index>{64, 128}));
  EXPECT_GT(sizes_drawn(attention, "keys").size(), 30U);
  const Target convolution = target_with_limits(
      "conv2d",
      {.dims = {{.dim = "c", .multiple_of = 8}, {.dim = "r", .one_of = {3}}, {.dim = "s", .equal_to = "r"}},
       .fixed_attributes = {"pad_h", "pad_w", "groups"}});
  EXPECT_GT(sizes_drawn(convolution, "c").size(), 10U);
}

TEST(Limits, OnlyATargetThatKnowsOfIgnoredLabelsGetsThem) {
  const auto gets_them = [](const std::vector<std::string>& fixed) {
    const Target target = target_with_limits("cross_entropy", {.fixed_attributes = fixed});
    const Harness harness(target);
    Random random(1);
    for (int number = 0; number < 100; ++number) {
      const Case test_case = draw_case(harness, SizeClass::small, random);
      for (const auto& label : test_case.operands[1].overrides) {
        if (label.value < 0) return true;
      }
    }
    return false;
  };
  EXPECT_TRUE(gets_them({}));
  EXPECT_TRUE(gets_them({"*", "ignore_index=-100"}));
  EXPECT_FALSE(gets_them({"*"}));
  EXPECT_FALSE(gets_them({"ignore_index"}));
}

TEST(Limits, LeaveOutTheSizeClassesThatTheyEmpty) {
  const Target narrow =
      target_with_limits("softmax", {.dims = {{.dim = "rows", .high = 64}, {.dim = "cols", .high = 512}}});
  const Target huge =
      target_with_limits("softmax", {.dims = {{.dim = "rows", .low = 2048}, {.dim = "cols", .low = 2048}}});
  for (int number = 0; number < kSizeClasses; ++number) {
    const auto size = static_cast<SizeClass>(number);
    EXPECT_EQ(has_cases(Harness(narrow), size), size <= SizeClass::medium) << number;
    EXPECT_EQ(has_cases(Harness(huge), size), size == SizeClass::large) << number;
  }
}

TEST(Limits, ARefusalGivesItsReason) {
  const Target target = target_with_limits(
      "layer_norm", {{{.dim = "cols", .high = 1030, .multiple_of = 8}}, {"eps"}, {"weight"}, {"bias"}});
  const Harness harness(target);
  const auto refusal = [&](auto edit) {
    Case test_case = harness.default_case();
    edit(test_case);
    return harness.refusal(test_case);
  };
  EXPECT_EQ(refusal([](Case& test_case) { test_case.dim("cols") = 12; }),
            "cols is 12, and must be a multiple of 8, at most 1,024");
  EXPECT_EQ(refusal([](Case& test_case) { test_case.attribute("eps") = 1; }), "it takes only eps = 1e-05");
  EXPECT_EQ(refusal([](Case& test_case) { test_case.operand("weight").omitted = true; }), "it needs weight");
  EXPECT_EQ(refusal([](Case& test_case) { test_case.operand("bias").omitted = false; }), "it takes no bias");
}

TEST(Limits, CanSpeakOfAllNamesButSome) {
  const auto described = [](const std::string& op, TargetLimits limits) {
    const Target target = target_with_limits(op, std::move(limits));
    return Harness(target).limits().describe();
  };
  EXPECT_THAT(
      described("cross_entropy", {{{.dim = "*", .low = 1}}, {"*", "label_smoothing?", "reduction=none"}}),
      testing::ElementsAre("rows: at least 1", "cols: at least 1", "reduction: none", "ignore_index: -100"));
  EXPECT_THAT(described("layer_norm", {.needed_operands = {"*", "bias?"}}),
              testing::ElementsAre("weight: always given"));
  EXPECT_THAT(described("scaled_dot_product_attention",
                        {.fixed_attributes = {"is_causal=1"}, .needed_operands = {"*"}}),
              testing::ElementsAre("is_causal: 1", "attn_mask: never given"));
}

TEST(Limits, AMistakeInThemIsNamed) {
  const std::pair<TargetLimits, const char*> mistakes[] = {
      {{.dims = {{.dim = "colls"}}}, "limited.layer_norm: unknown dim 'colls'; did you mean 'cols'"},
      {{.dims = {{.dim = "cols", .equal_to = "row"}}}, "did you mean 'rows'"},
      {{.dims = {{.dim = "cols", .low = 9, .high = 15, .multiple_of = 8}}},
       "dim cols: its limits contradict"},
      {{.dims = {{.dim = "cols", .multiple_of = 3, .power_of_two = true}}}, "contradict"},
      {{.dims = {{.dim = "cols", .one_of = {4}, .equal_to = "rows"}, {.dim = "rows", .low = 5}}},
       "contradict"},
      {{.dims = {{.dim = "cols", .multiple_of = -8}}}, "-8 is not a size"},
      {{.fixed_attributes = {"epss"}}, "did you mean 'eps'"},
      {{.fixed_attributes = {"eps=small"}}, "attribute eps: "},
      {{.fixed_attributes = {"eps=1", "eps"}}, "contradict"},
      {{.needed_operands = {"wieght"}}, "did you mean 'weight'"},
      {{.unused_operands = {"x"}}, "x cannot be unused"},
      {{.needed_operands = {"bias"}, .unused_operands = {"bias"}}, "both needed and unused"}};
  for (const auto& [limits, message] : mistakes) {
    const Target target = target_with_limits("layer_norm", limits);
    EXPECT_THAT([&] { return Harness(target); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr(message)));
  }
}

TEST(Limits, ABenchmarkShapeKeepsItsNameOnlyWithItsSizes) {
  const Target target = target_with_limits("softmax", {.dims = {{.dim = "cols", .high = 1024}}});
  const Harness harness(target);
  EXPECT_EQ(bench::within_limits(harness, {"square", {{"rows", 1024}, {"cols", 1024}}}).name, "square");
  const NamedShape wide = bench::within_limits(harness, {"wide", {{"rows", 16}, {"cols", 131'072}}});
  EXPECT_EQ(wide.name, "");
  EXPECT_EQ(wide.dims, (std::vector<Setting<Index>>{{"rows", 16}, {"cols", 1024}}));
}

}  // namespace
}  // namespace ulpfuzz
