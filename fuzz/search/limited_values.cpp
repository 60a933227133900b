#include "fuzz/search/limited_values.hpp"

#include <cmath>

#include "core/recipe_catalog.hpp"
#include "fuzz/search/values.hpp"

namespace ulpfuzz {
namespace {

constexpr int kRedraws = 200;

// Of the usual draws, a narrow range admits little but constants and tiny values.
constexpr double kShareMadeForTheRange = 0.8;

int exponent_of(double value) { return std::ilogb(std::max(std::fabs(value), 0x1p-1074)); }

// Recipes scale by powers of two, so none fills an arbitrary range. Each of these takes a large part of it,
// or one of its ends. The result may still reach outside.
Recipe draw_for_range(const OperandRange& range, Random& random) {
  const double nearest = std::clamp(0.0, range.low, range.high);
  const double farthest = random.chance(0.5) ? range.low : range.high;
  const double inside = std::lerp(range.low, range.high, random.fraction());
  const Sign side = farthest < 0 ? Sign::negative : Sign::positive;
  const int top = exponent_of(farthest);
  Recipe recipe{.sign = range.low < 0 && range.high > 0 && random.chance(0.7) ? Sign::natural : side};
  switch (random.between(0, 7)) {
    case 0:
      recipe = {.kind = RecipeKind::constant};
      set_value(recipe, random.pick({range.low, range.high, inside}));
      break;
    case 1: recipe.scale = top - 4; break;  // the tails of normal values are over 2^3 deviations long
    case 2:
    case 3:
      recipe.kind = RecipeKind::uniform;
      recipe.scale = top;
      break;
    case 4:
      recipe.kind = RecipeKind::wide;
      recipe.spread =
          nearest == 0 ? random.small_between(1, 9) : std::max(top - exponent_of(nearest) - 1, 0) / 2;
      recipe.scale = top - 1 - recipe.spread;
      break;
    case 5:
      recipe.kind = RecipeKind::exact;
      recipe.spread = random.small_between(0, 3);
      recipe.scale = top - recipe.spread;
      break;
    default:
      const double room = std::min(inside - range.low, range.high - inside);
      recipe = {.kind = RecipeKind::large_mean,
                .spread = std::clamp(exponent_of(inside) - exponent_of(room) + 3, 0,
                                     info_of(RecipeKind::large_mean).largest_spread)};
      set_value(recipe, inside);
  }
  return recipe;
}

}  // namespace

bool keep_values_within(const ValueLimits& limits, const Op& op, Case& test_case) {
  if (limits.admits(op, test_case)) return true;
  for (int number = 0; number < op.operand_count(); ++number) {
    if (!is_read(op.access(test_case, number))) continue;
    const OperandSpec& spec = op.schema().operands[number];
    Operand& operand = test_case.operands[number];
    const auto is_outside = [&](double value) { return !limits.admits_value(spec, operand.dtype, value); };
    std::erase_if(operand.overrides, [&](const Override& each) { return is_outside(each.value); });
    if (std::ranges::any_of(operand.literal, is_outside)) operand.literal.clear();
    if (!operand.literal.empty() || operand.file) continue;
    const auto range = limits.ranges.find(spec.name);
    Random random(hash_text(spec.name, test_case.seed));
    for (int draw = 0; draw < kRedraws && !limits.admits_recipe(spec, operand); ++draw) {
      if (range != limits.ranges.end() && random.chance(kShareMadeForTheRange)) {
        operand.recipe = draw_for_range(range->second, random);
      } else {
        draw_operand_values(op, number, random, test_case);
      }
    }
  }
  return limits.admits(op, test_case);
}

}  // namespace ulpfuzz
