#include "core/recipe_catalog.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "core/names.hpp"

namespace ulpfuzz {
namespace {

using enum RecipeKind;

constexpr Recipe with(RecipeKind kind, int spread = 0, Index one_in = 1, double value = 0) {
  return {
      .kind = kind, .spread = spread, .one_in = one_in, .value_bits = std::bit_cast<std::uint64_t>(value)};
}

// In the order of RecipeKind. The defaults are part of the Case format.
// clang-format off
constexpr RecipeInfo kCatalog[] = {
    //                                               spread scale  value  one_in axis   count
    {"normal",        with(normal),                  0,     true,  false, false, false},
    {"uniform",       with(uniform),                 0,     true,  false, false, false},
    {"one_signed",    with(one_signed),              0,     true,  false, false, false},
    {"constant",      with(constant, 0, 1, 1),       0,     false, true,  false, false},
    {"large_mean",    with(large_mean, 8, 1, 256),   60,    false, true,  false, false},
    {"wide",          with(wide, 8),                 1100,  true,  false, false, false},
    {"near_overflow", with(near_overflow, 2),        1100,  false, false, false, false},
    {"subnormal",     with(subnormal),               0,     false, false, false, false},
    {"cancelling",    with(cancelling, 12),          60,    true,  false, false, true},
    {"outliers",      with(outliers, 8, 100),        1100,  true,  false, true,  false},
    {"special",       with(special, 0, 16),          0,     true,  false, true,  false},
    {"exact",         with(exact, 1),                52,    true,  false, true,  false},
    {"any_bits",      with(any_bits),                0,     false, false, false, false},
    {"masked",        with(masked, 0, 4),            0,     true,  false, true,  false},
    {"labels",        with(labels),                  0,     false, false, false, false, true},
    {"padded",        {.kind = padded, .count = 1},  0,     true,  false, false, true,  true},
    {"mask",          with(mask, 0, 1, -HUGE_VAL),   0,     false, true,  false, false},
};
// clang-format on

constexpr Spelling<Sign> kSigns[] = {
    {"natural", Sign::natural}, {"positive", Sign::positive}, {"negative", Sign::negative}};

}  // namespace

std::span<const RecipeInfo> recipe_catalog() { return kCatalog; }
const RecipeInfo& info_of(RecipeKind kind) { return kCatalog[static_cast<int>(kind)]; }

Recipe recipe_named(std::string_view name) {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all = names_in(kCatalog);
    all.insert(all.end(), {"zeros", "ones"});
    return all;
  }();
  const std::size_t found = find_name("recipe", name, names);
  if (found < std::size(kCatalog)) return kCatalog[found].defaults;
  return with(constant, 0, 1, names[found] == "ones" ? 1 : 0);
}

double value_of(const Recipe& recipe) { return std::bit_cast<double>(recipe.value_bits); }
void set_value(Recipe& recipe, double value) { recipe.value_bits = std::bit_cast<std::uint64_t>(value); }

std::string_view name_of(Sign sign) { return spelling_of(kSigns, sign); }
Sign parse_sign(std::string_view text) { return parse_spelling(kSigns, "sign", text); }

std::string describe(const Recipe& recipe) {
  const RecipeInfo& info = info_of(recipe.kind);
  std::vector<std::string> parts;
  if (info.has_value) parts.push_back(fmt::format("value={}", value_of(recipe)));
  if (recipe.scale != 0) parts.push_back(fmt::format("scale={}", recipe.scale));
  if (info.largest_spread > 0) parts.push_back(fmt::format("spread={}", recipe.spread));
  if (recipe.one_in != 1) parts.push_back(fmt::format("one_in={}", recipe.one_in));
  if (info.has_axis) parts.push_back(fmt::format("axis={}", recipe.axis));
  if (recipe.count > 0) parts.push_back(fmt::format("count={}", recipe.count));
  for (const auto& [name, field] : kMaskFields) {
    if (recipe.pattern.*field != MaskPattern{}.*field)
      parts.push_back(fmt::format("{}={}", name, recipe.pattern.*field));
  }
  if (recipe.sign != Sign::natural) parts.emplace_back(name_of(recipe.sign));
  return parts.empty() ? std::string(info.name) : fmt::format("{}({})", info.name, fmt::join(parts, ", "));
}

}  // namespace ulpfuzz
