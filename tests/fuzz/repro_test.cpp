#include <fmt/core.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "core/files.hpp"
#include "core/recipe_catalog.hpp"
#include "minimize/case_edits.hpp"
#include "minimize/repro/operand_source.hpp"
#include "minimize/repro/repro_source.hpp"
#include "tests/support/cases.hpp"
#include "tests/support/command.hpp"

namespace ulpfuzz {
namespace {

using testing::HasSubstr;

TEST(Repro, OfACheckBuildsAndFails) {
  const test::Scratch scratch;
  const test::Ran check = scratch.ulpfuzz(
      "check planted.cpu.matmul.drops_tail --dims m=1,n=1,k=4097 --values 3 --layout c=offset=1 --repro "
      "'my repro' --json");
  ASSERT_EQ(check.status, 1) << check.err;
  const test::Ran repro = scratch.run_repro(check.json().at("repro").get<std::string>());
  EXPECT_EQ(repro.status, 1) << repro.err;
  EXPECT_EQ(repro.out, "c[0, 0, 0]: got 36864, expected 36873: WRONG\n");
}

// Several outputs, an in-place one, and an absent one.
TEST(Repro, OfBatchNormBuildsAndPassesWhenTheElementIsRight) {
  const Case test_case = test::parse_case(
      R"({"target": "cpu.batch_norm", "dtype": "f64", "dims": {"n": 2, "c": 1, "h": 1, "w": 1},
      "attributes": {"training": 1, "momentum": 0.25},
      "operands": {"x": {"values": [1, 7], "layout": {"step": 2}}, "running_var": {"values": 2}, "bias": null}})");
  const test::Scratch scratch;
  const Violation claim{.operand = "running_var",
                        .worst = WorstElement{.at = {0}, .expected = 6, .expected_text = "6"}};
  const test::Ran repro = scratch.run_repro(write_repro(test_case, claim, scratch.path() / "repro"));
  EXPECT_EQ(repro.status, 0) << repro.err;
  EXPECT_THAT(repro.out, HasSubstr("running_var[0]: got 6, expected 6: right"));
}

// All scores are equal, and the last query sees the last two of the three keys in its sequence.
TEST(Repro, OfPackedAttentionBuildsAndPassesWhenTheElementIsRight) {
  const Case test_case = test::parse_case(R"({"target": "cpu.scaled_dot_product_attention",
      "dims": {"heads": 2, "queries": 2, "keys": 4, "head_dim": 3},
      "attributes": {"heads_per_kv": 2, "value_head_dim": 1, "window_left": 1, "bottom_right": 1, "soft_cap": 30},
      "operands": {"query": {"values": 0}, "value": {"values": [1, 2, 4, 8]}, "logsumexp": {},
                   "cu_seqlens_q": {"values": [0, 1, 2]}, "cu_seqlens_k": {"values": [0, 1, 4]}}})");
  const test::Scratch scratch;
  const Violation claim{.operand = "out",
                        .worst = WorstElement{.at = {0, 1, 1, 0}, .expected = 6, .expected_text = "6"}};
  const test::Ran repro = scratch.run_repro(write_repro(test_case, claim, scratch.path() / "repro"));
  EXPECT_EQ(repro.status, 0) << repro.err;
  EXPECT_THAT(repro.out, HasSubstr("out[0, 1, 1, 0]: got 6, expected 6: right"));
}

// A repro spells a recipe's enumerator by the recipe's name.
TEST(Repro, CanNameEveryRecipe) {
  std::string program;
  for (const RecipeInfo& info : recipe_catalog()) {
    program += fmt::format("static_assert(int(ulpfuzz::RecipeKind::{}) == {});\n", info.name,
                           static_cast<int>(info.defaults.kind));
  }
  const test::Scratch scratch;
  const std::string text =
      "// g++ -std=c++20 names.cpp -o names && ./names\n" +
      standalone_source("", program + "int main() { (void)&fill_by_recipe<float>; }\n", DeviceKind::cpu);
  const test::Ran ran = scratch.run_repro(scratch.write("names.cpp", text));
  EXPECT_EQ(ran.status, 0) << ran.err;
}

TEST(Repro, SaysWhyThereIsNone) {
  EXPECT_THAT(test::Scratch().ulpfuzz("check cpu.matmul --repro r").err, HasSubstr("needs a finding"));
}

// A repro's own helpers, with a main that makes operands in each way and writes out their bytes.
TEST(Repro, MakesEveryBitOfItsInputs) {
  std::string many_overrides = R"("values": "normal", "overrides": [)";
  for (int col = 0; col < 13; ++col) many_overrides += fmt::format(R"({{"at": [1, {}], "value": 7}},)", col);
  many_overrides += "]";
  const std::pair<const char*, const char*> inputs[] = {
      {"f32", R"("values": "normal", "layout": {"order": "col", "pad": 3, "offset": 1})"},
      {"f64", R"("values": {"recipe": "normal", "scale": -1030})"},
      {"f16", R"("values": {"recipe": "uniform", "scale": -12})"},
      {"bf16", R"("values": {"recipe": "one_signed", "sign": "negative"}, "layout": {"broadcast": 0})"},
      {"e4m3", R"("values": {"recipe": "exact", "spread": 3, "one_in": 3})"},
      {"f32", R"("values": {"recipe": "large_mean", "value": -1e4})"},
      {"f32", R"("values": {"recipe": "wide", "spread": 30}, "overrides": [{"at": [1, 2], "value": "inf"}])"},
      {"e5m2", R"("values": {"recipe": "outliers", "one_in": 5})"},
      {"f16", R"("values": {"recipe": "normal", "scale": 16})"},
      {"e4m3fnuz", R"("values": "special")"},
      {"e2m1", R"("values": "normal")"},
      {"e3m2", R"("values": -0.1875, "overrides": [{"at": [4, 0], "value": 28}])"},
      {"e5m2fnuz", R"("values": "any_bits")"},
      {"f32", R"("values": "cancelling")"},
      {"bf16", R"("values": "special", "layout": {"step": 2})"},
      {"f32", many_overrides.c_str()},
      {"f32", R"("values": 0.1, "overrides": [{"at": [4, 0], "value": -0.0}])"}};
  const test::Scratch scratch;
  std::string body;
  std::string expected;
  for (const auto& [dtype, fields] : inputs) {
    // Only so many values are listed.
    const int cols = fields == many_overrides ? 1000 : 40;
    const test::HostRun run(test::parse_case(fmt::format(
        R"({{"target": "libm.relu", "dtype": "{}", "dims": {{"rows": 5, "cols": {}}}, "operands": {{"x": {{{}}}}}}})",
        dtype, cols, fields)));
    const Operand& operand = run.test_case.operands[0];
    const TensorView& x = run.input("x");
    const Placement placement = harness_for("libm.relu").placements(run.test_case)[0];
    const OperandSource source(operand, run.test_case.seed, placement, x, {0, 0}, {});
    body += fmt::format(
        "{{\n{}for (int i = 0; i < {}; ++i) std::fwrite(&x.at<{}>(i / {cols}, i % {cols}), {}, 1, "
        "stdout);\n}}\n",
        source.declare(scratch.path() / "x.bin"), x.size(), source.type(), size_of(x.dtype),
        fmt::arg("cols", cols));
    const std::vector<double> values = values_of(run.test_case, 0, x.size());
    for (Index i = 0; i < x.size(); ++i) {
      const std::uint64_t bits = x.bits_at(coordinates_at(x.shape(), i));
      ASSERT_EQ(encode(x.dtype, values[i]), bits) << fields;
      expected.append(reinterpret_cast<const char*>(&bits), static_cast<std::size_t>(size_of(x.dtype)));
    }
  }
  EXPECT_TRUE(std::filesystem::exists(scratch.path() / "x.bin"));
  const std::string text = "// g++ -std=c++20 inputs.cpp -o inputs && ./inputs\n" +
                           standalone_source("", "int main() {\n" + body + "}\n", DeviceKind::cpu);
  const test::Ran ran = scratch.run_repro(scratch.write("inputs.cpp", text));
  ASSERT_EQ(ran.status, 0) << ran.err;
  EXPECT_EQ(std::ranges::mismatch(ran.out, expected).in2 - expected.begin(), std::ssize(expected));
}

// Both targets give the text of the pairwise sum.
TEST(Repro, BuildsWithAnEarlierCallOfATargetThatSharesHeaders) {
  const Case sum = test::parse_case(
      R"({"target": "cpu.sum", "dims": {"rows": 1, "cols": 3}, "operands": {"x": {"values": 2}}})");
  const Case softmax = test::parse_case(R"({"target": "cpu.softmax", "dims": {"rows": 1, "cols": 3}})");
  const test::Scratch scratch;
  const Violation claim{.operand = "out", .worst = WorstElement{.at = {0}, .expected = 6}};
  const test::Ran repro =
      scratch.run_repro(write_repro(sum, claim, scratch.path() / "repro", {.earlier = {{softmax}, {sum}}}));
  EXPECT_EQ(repro.status, 0) << repro.err;
  EXPECT_THAT(repro.out, HasSubstr("out[0]: got 6, expected 6: right"));
}

}  // namespace
}  // namespace ulpfuzz
