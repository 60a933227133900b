#include "fuzz/search/values.hpp"

#include "core/recipe_catalog.hpp"

namespace ulpfuzz {
namespace {

// The budget of a long sum hides a few lost terms unless the data are exact.
constexpr Index kLongSum = 1024;
constexpr double kExactTheme = 0.25;
constexpr double kExactThemeForLongSums = 0.65;
constexpr double kSharedKind = 0.5;

// The length of the op's sums.
Index term_count(const Op& op, const Case& item) {
  Index terms = 1;
  for (const DimSpec& dim : op.schema().dims) {
    if (dim.role == DimRole::reduction) terms *= std::max<Index>(item.dim(dim.name), 1);
  }
  return terms;
}

// Mostly near 1; else where squares, or the values themselves, meet the ends of the format's range.
int draw_scale(Format format, Random& random) {
  const int lowest = format.min_exponent() - format.fraction_bits;
  switch (random.between(0, 9)) {
    case 0: return random.small_between(lowest, format.max_exponent());
    case 1:
      return random.pick({format.min_exponent(), format.max_exponent()}) / 2 + random.small_between(-4, 2);
    case 2: return random.small_between(-8, 8);
    case 3:
    case 4: return random.small_between(-3, 3);
    default: return 0;
  }
}

double draw_constant(Format format, Random& random) {
  if (random.chance(0.3))
    return std::ldexp(2 * random.fraction() - 1, std::min(draw_scale(format, random), 1023));
  return random.pick({1.0, 1.0, 1.0, 0.1, 2.0, 0.5, 3.0, -1.0, 1.0 / 3, 0.0});
}

Recipe draw_recipe(RecipeKind kind, const Op& op, int operand, Random& random, const Case& item) {
  const Format format = format_of(item.operands[operand].dtype);
  const RecipeInfo& info = info_of(kind);
  Recipe recipe = info.defaults;
  if (info.has_scale) recipe.scale = draw_scale(format, random);
  if (info.has_axis) recipe.axis = op.axis_with(operand, DimRole::reduction).value_or(-1);
  // Up to a few sums' length, so that some sums meet a rare value and others do not.
  if (info.has_one_in) recipe.one_in = random.log_between(2, 8 * term_count(op, item) + 8);
  switch (kind) {
    case RecipeKind::constant: set_value(recipe, draw_constant(format, random)); break;
    case RecipeKind::large_mean:
      recipe.spread = random.small_between(1, format.precision());
      set_value(recipe, std::ldexp(1 + random.fraction(),
                                   std::min(format.max_exponent() - 1, random.small_between(0, 20))));
      break;
    case RecipeKind::wide:
    case RecipeKind::outliers:
      recipe.spread = static_cast<int>(random.log_between(2, format.max_exponent()));
      break;
    case RecipeKind::near_overflow: recipe.spread = random.small_between(0, 4); break;
    case RecipeKind::cancelling: recipe.spread = random.small_between(2, format.precision() + 4); break;
    case RecipeKind::exact:
      recipe.spread = random.small_between(0, 3);
      recipe.one_in = random.pick<Index>({1, 1, 2, 16});
      break;
    default: break;
  }
  if (random.chance(op.schema().operands[operand].usually_positive ? 0.65 : 0.1))
    recipe.sign = Sign::positive;
  if (random.chance(0.03)) recipe.sign = Sign::negative;
  return recipe;
}

// Small whole numbers, sparse if need be, whose products sum exactly in a format that the target may sum in.
void draw_exact_values(const Op& op, Random& random, Case& item) {
  int narrowest = format_of(DType::f32).precision();
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    if (is_written(op.access(item, operand)))
      narrowest = std::min(narrowest, format_of(item.operands[operand].dtype).precision());
  }
  const int input_precision = format_of(item.operands.front().dtype).precision();
  const int precision = random.pick({narrowest, size_of(item.operands.front().dtype) == 1 ? 13 : 24});
  // Two bits are left for a scale factor, and for chance.
  const double room_per_term = std::ldexp(1.0, precision - 2) / static_cast<double>(term_count(op, item));
  const int most_spread =
      std::clamp(static_cast<int>(std::log2(room_per_term) / 2), 0, std::min(input_precision, 4));
  const Sign sign = random.pick({Sign::natural, Sign::natural, Sign::positive});
  for (Operand& operand : item.operands) {
    operand.recipe = {
        .kind = RecipeKind::exact, .sign = sign, .spread = random.small_between(0, most_spread)};
  }
  item.operands.front().recipe.one_in = static_cast<Index>(std::ceil(1 / room_per_term));
}

RecipeKind draw_kind(Random& random) {
  return random.chance(0.15) ? RecipeKind::normal : random.pick(recipe_catalog()).defaults.kind;
}

}  // namespace

void draw_values(const Op& op, Random& random, Case& item) {
  if (random.chance(term_count(op, item) >= kLongSum ? kExactThemeForLongSums : kExactTheme))
    return draw_exact_values(op, random, item);
  const RecipeKind shared = draw_kind(random);
  const bool share = random.chance(kSharedKind);
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    Recipe& recipe = item.operands[operand].recipe;
    recipe = draw_recipe(share ? shared : draw_kind(random), op, operand, random, item);
    // Products cancel in pairs when one factor alternates in sign and the other does not.
    if (share && shared == RecipeKind::cancelling && operand > 0) recipe.sign = Sign::positive;
  }
}

void draw_operand_values(const Op& op, int operand, Random& random, Case& item) {
  Recipe& recipe = item.operands[operand].recipe;
  recipe = draw_recipe(random.chance(0.5) ? recipe.kind : draw_kind(random), op, operand, random, item);
}

}  // namespace ulpfuzz
