#include "tests/support/golden.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <map>

#include "core/fill.hpp"
#include "core/recipe_catalog.hpp"

namespace ulpfuzz::test {
namespace {

const std::map<std::string_view, std::string> kGolden = {
    {"normal", "330ca8d11bfc65ac"},        {"uniform", "ae12a30dc4a7bb27"},
    {"one_signed", "5f782e6030890e54"},    {"constant", "ebdef0fe20efacc2"},
    {"large_mean", "878dd956c43fda99"},    {"wide", "249eccf2f9ad5bca"},
    {"near_overflow", "1e36f947e084cb09"}, {"subnormal", "8272ff0f97329a44"},
    {"cancelling", "d524c1a383674d0a"},    {"outliers", "a7c6d48b2cd11b08"},
    {"special", "67da443d69a34b4a"},       {"exact", "a67ce51307622055"},
    {"any_bits", "bcc56755f4a56e67"},      {"masked", "6781586c9e348dd2"},
    {"padded", "61da749e10be16c0"},        {"labels", "efea18731119d0bc"},
    {"mask", "00932389b1428d38"},
};

std::vector<Recipe> variants_of(const RecipeInfo& info) {
  Recipe other = info.defaults;
  other.sign = Sign::negative;
  if (info.has_scale) other.scale = -7;
  if (info.largest_spread > 0) other.spread = 5;
  if (info.has_one_in) other.one_in = 3;
  if (info.has_axis) other.axis = 1;
  if (info.has_count) other.count = info.has_axis ? 9 : 1000;
  if (info.has_value) set_value(other, -0.1);
  if (info.defaults.kind != RecipeKind::mask) return {info.defaults, other};
  other.pattern = {.shift = 4, .before = 9, .after = 1, .block = 16, .left_pad = 7, .length = 39};
  return {info.defaults, other};
}

std::uint64_t hash_elements(Queue& queue, const Operand& operand, std::uint64_t hash) {
  const Geometry geometry = lay_out({3, 37, 41}, operand.layout);
  const Index bytes = geometry.span() * size_of(operand.dtype);
  const Memory made = queue.allocate(bytes);
  const Memory fetched = queue.allocate_staging(bytes);
  queue.generate(plan_fill(operand, 20260101, geometry), made.get());
  queue.copy(fetched.get(), made.get(), bytes);
  queue.synchronize();
  std::vector<std::uint64_t> elements(element_count(geometry.shape));
  TensorView{operand.dtype, geometry, fetched.get()}.read_bits(0, elements);
  for (const std::uint64_t bits : elements) hash = mix(hash ^ bits);
  return hash;
}

}  // namespace

void expect_golden_hashes(DeviceKind kind) {
  const std::unique_ptr<Queue> queue = device(kind).make_queue();
  ASSERT_EQ(kGolden.size(), recipe_catalog().size());
  for (const RecipeInfo& info : recipe_catalog()) {
    for (const Layout& layout : {Layout{}, Layout{.order = Order::col, .step = 2, .pad = 3, .gap = 5}}) {
      std::uint64_t hash = 0;
      for (const Recipe& recipe : variants_of(info)) {
        for (const DType dtype :
             {DType::f64, DType::f32, DType::f16, DType::bf16, DType::e4m3, DType::e5m2}) {
          hash =
              hash_elements(*queue, {.name = "a", .dtype = dtype, .layout = layout, .recipe = recipe}, hash);
        }
      }
      EXPECT_EQ(fmt::format("{:016x}", hash), kGolden.at(info.name))
          << info.name << " in layout " << describe(layout);
    }
  }
  std::uint64_t whole = 0;
  for (const RecipeKind recipe : {RecipeKind::labels, RecipeKind::exact, RecipeKind::any_bits}) {
    for (const Recipe& variant : variants_of(info_of(recipe))) {
      for (const DType dtype : {DType::boolean, DType::i32, DType::i64})
        whole = hash_elements(*queue, {.name = "a", .dtype = dtype, .recipe = variant}, whole);
    }
  }
  EXPECT_EQ(fmt::format("{:016x}", whole), "f2e3717ddfd90f25") << "integers";
  std::uint64_t quantized = 0;
  for (const RecipeInfo& info : recipe_catalog()) {
    for (const Recipe& variant : variants_of(info)) {
      for (const DTypeNames& each : kDTypes) {
        if (is_quantized(each.dtype))
          quantized = hash_elements(*queue, {.name = "a", .dtype = each.dtype, .recipe = variant}, quantized);
      }
    }
  }
  EXPECT_EQ(fmt::format("{:016x}", quantized), "0c68c7b847887636") << "quantised dtypes";
}

}  // namespace ulpfuzz::test
