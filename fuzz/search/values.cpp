#include "fuzz/search/values.hpp"

#include <numbers>

#include "core/recipe_catalog.hpp"
#include "fuzz/search/masks.hpp"

namespace ulpfuzz {
namespace {

// The budget of a long sum hides a few lost terms unless the data are exact.
constexpr Index kLongSum = 1024;
constexpr double kExactTheme = 0.25;
constexpr double kExactThemeForLongSums = 0.65;
constexpr double kSharedKind = 0.5;
constexpr double kOffsetScoresTheme = 0.35;

// In a long sum with no more non-zero terms than this, each one shows above the rounding errors.
constexpr Index kMostSparseTerms = 2048;

Index term_count(const Op& op, const Case& test_case) { return std::max<Index>(op.terms(test_case), 1); }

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

Recipe draw_labels(Index classes, Random& random) {
  return {.kind = RecipeKind::labels, .count = random.chance(0.8) ? classes : random.log_between(1, classes)};
}

// Neighbouring scales differ, so that a wrong one shows. Small whole multiples of a power of two keep data
// exact.
Recipe draw_scales(DType dtype, Random& random) {
  const int scale =
      random.chance(0.5) ? 0 : random.small_between(std::max(format_of(dtype).min_exponent() + 4, -16), 3);
  if (random.chance(0.5))
    return {.kind = RecipeKind::exact,
            .sign = Sign::positive,
            .scale = scale,
            .spread = random.small_between(0, 2)};
  return {
      .kind = RecipeKind::wide, .sign = Sign::positive, .scale = scale, .spread = random.small_between(0, 4)};
}

// Labels, masks and most scales have values of their own, whatever the case's theme.
std::optional<Recipe> draw_by_content(const Op& op, int operand, Random& random, const Case& test_case) {
  const OperandSpec& spec = op.schema().operands[operand];
  if (spec.content == Content::labels)
    return draw_labels(std::max<Index>(test_case.dim(spec.label_dim), 1), random);
  if (spec.content == Content::mask) return draw_mask(op, test_case, operand, random);
  if (spec.content == Content::scales && random.chance(0.9))
    return draw_scales(test_case.operands[operand].dtype, random);
  return std::nullopt;
}

Recipe draw_recipe(RecipeKind kind, const Op& op, int operand, Random& random, const Case& test_case) {
  if (const auto recipe = draw_by_content(op, operand, random, test_case)) return *recipe;
  const bool logits = op.schema().operands[operand].content == Content::logits;
  if (kind == RecipeKind::labels ||
      ((kind == RecipeKind::masked || kind == RecipeKind::padded) && !logits && random.chance(0.7)))
    kind = RecipeKind::normal;
  const DType dtype = unpacked(test_case.operands[operand].dtype);
  // An integer takes the range of magnitudes from a format that has about as many.
  const Format format = format_of(!is_integer(dtype)    ? dtype
                                  : is_quantized(dtype) ? DType::e3m2
                                                        : DType::f32);
  if (is_integer(dtype) && is_quantized(dtype) && random.chance(0.25)) kind = RecipeKind::any_bits;
  const RecipeInfo& info = info_of(kind);
  Recipe recipe = info.defaults;
  if (info.has_scale) recipe.scale = draw_scale(format, random);
  if (info.has_scale && logits && random.chance(0.3)) recipe.scale = random.small_between(2, 7);
  if (info.has_axis) recipe.axis = op.axis_with(operand, DimRole::reduction).value_or(-1);
  // Up to a few sums' length, so that some sums meet a rare value and others do not.
  if (info.has_one_in) recipe.one_in = random.log_between(2, 8 * term_count(op, test_case) + 8);
  switch (kind) {
    case RecipeKind::constant: set_value(recipe, draw_constant(format, random)); break;
    case RecipeKind::large_mean:
      recipe.spread = random.small_between(1, format.precision());
      set_value(recipe, std::ldexp(1 + random.fraction(),
                                   std::min(format.max_exponent() - 1, random.small_between(0, 20))));
      break;
    case RecipeKind::wide:
    case RecipeKind::outliers:
      recipe.spread = static_cast<int>(random.log_between(2, std::max(format.max_exponent(), 2)));
      break;
    case RecipeKind::padded: recipe.count = draw_padding(op.terms(test_case), random); break;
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

// The inputs that run along the sums, and so give their terms.
std::vector<int> summands_of(const Op& op, const Case& test_case) {
  std::vector<int> summands;
  for (int index = 0; index < op.operand_count(); ++index) {
    const OperandSpec& spec = op.schema().operands[index];
    if (is_read(op.access(test_case, index)) && !spec.optional && spec.content != Content::labels &&
        spec.content != Content::derived && spec.content != Content::scales &&
        op.axis_with(index, DimRole::reduction) && test_case.operands[index].layout.broadcast == 0)
      summands.push_back(index);
  }
  return summands;
}

// Small whole numbers, sparse if need be, whose products sum exactly in a format that the target may sum in.
void draw_exact_values(const Op& op, Random& random, Case& test_case) {
  int narrowest = format_of(DType::f32).precision();
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    if (is_written(op.access(test_case, operand)))
      narrowest = std::min(narrowest, format_of(test_case.operands[operand].dtype).precision());
  }
  const int input_precision = format_of(unpacked(test_case.operands.front().dtype)).precision();
  const int precision = random.pick({narrowest, size_of(test_case.operands.front().dtype) == 1 ? 13 : 24});
  // Two bits are left for a scale factor, and for chance.
  const double room_per_term =
      std::ldexp(1.0, precision - 2) / static_cast<double>(term_count(op, test_case));
  const int most_spread =
      std::clamp(static_cast<int>(std::log2(room_per_term) / 2), 0, std::min(input_precision, 4));
  const Sign sign = random.pick({Sign::natural, Sign::natural, Sign::positive});
  Index one_in = static_cast<Index>(std::ceil(1 / room_per_term));
  // Squares of deviations and the like are never exact, but few of them can be summed well.
  if (op.terms(test_case) > kMostSparseTerms && !op.sums_exactly() && random.chance(0.6))
    one_in = std::max(one_in, op.terms(test_case) / random.between(kMostSparseTerms / 4, kMostSparseTerms));
  const std::vector<int> summands = summands_of(op, test_case);
  const int sparse = summands.empty() ? 0 : summands.front();
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    const OperandSpec& spec = op.schema().operands[operand];
    Recipe recipe{.kind = RecipeKind::exact,
                  .sign = spec.usually_positive ? Sign::positive : sign,
                  .spread = random.small_between(0, most_spread),
                  .one_in = operand == sparse ? one_in : 1};
    // The exponentials of equal logits are exactly 1.
    if (spec.content == Content::logits) recipe = recipe_named(random.pick({"zeros", "zeros", "ones"}));
    test_case.operands[operand].recipe = draw_by_content(op, operand, random, test_case).value_or(recipe);
  }
}

// In a trained model the queries share a direction, and so do the keys, which moves all of a row's scores far
// to one side. Independent draws seldom do that, and it is what shows a score that was left at zero.
void draw_offset_scores(const Op& op, Random& random, Case& test_case) {
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    Recipe recipe{.kind = RecipeKind::large_mean,
                  .sign = random.pick({Sign::positive, Sign::negative}),
                  .spread = random.small_between(2, 5)};
    set_value(recipe, std::ldexp(1 + random.fraction(), random.small_between(1, 4)));
    test_case.operands[operand].recipe = draw_by_content(op, operand, random, test_case).value_or(recipe);
  }
}

RecipeKind draw_kind(Random& random) {
  // The last kind is for masks alone.
  const auto kinds = recipe_catalog().first(static_cast<std::size_t>(RecipeKind::mask));
  return random.chance(0.15) ? RecipeKind::normal : random.pick(kinds).defaults.kind;
}

}  // namespace

bool has_masked_scores(const Op& op) {
  return std::ranges::count(op.schema().operands, Content::mask, &OperandSpec::content) > 0;
}

void draw_values(const Op& op, Random& random, Case& test_case) {
  if (random.chance(term_count(op, test_case) >= kLongSum ? kExactThemeForLongSums : kExactTheme))
    return draw_exact_values(op, random, test_case);
  if (has_masked_scores(op) && random.chance(kOffsetScoresTheme))
    return draw_offset_scores(op, random, test_case);
  const RecipeKind shared = draw_kind(random);
  const bool share = random.chance(kSharedKind);
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    Recipe& recipe = test_case.operands[operand].recipe;
    recipe = draw_recipe(share ? shared : draw_kind(random), op, operand, random, test_case);
    // Products cancel in pairs when one factor alternates in sign and the other does not.
    if (share && recipe.kind == RecipeKind::cancelling && operand > 0) recipe.sign = Sign::positive;
  }
}

void draw_ignored_labels(const Op& op, const Limits& limits, Random& random, Case& test_case) {
  for (int index = 0; index < op.operand_count(); ++index) {
    const OperandSpec& spec = op.schema().operands[index];
    if (spec.ignored_label.empty() || !limits.knows_attribute(spec.ignored_label)) continue;
    const Axes shape = op.geometry(test_case, index).shape;
    for (Index left = element_count(shape) > 0 ? random.pick<Index>({0, 0, 1, 4}) : 0; left > 0; --left) {
      test_case.operands[index].overrides.push_back(
          {coordinates_at(shape, random.between(0, element_count(shape) - 1)),
           test_case.attribute(spec.ignored_label)});
    }
  }
}

void draw_edge_value(const Op& op, Random& random, Case& test_case) {
  // The longer the sum, the less any other data can show.
  const double length = std::log2(static_cast<double>(term_count(op, test_case)));
  if (!random.chance(std::min(0.5, (length - 4) / 32))) return;
  const std::vector<int> summands = summands_of(op, test_case);
  if (summands.empty()) return;
  const int index = random.pick(summands);
  Operand& operand = test_case.operands[index];
  const Axes shape = op.geometry(test_case, index).shape;
  if (element_count(shape) == 0) return;
  Axes at;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool summed = op.dim_on(index, axis).role == DimRole::reduction;
    at.push_back(!summed ? random.between(0, shape[axis] - 1) : random.chance(0.8) ? shape[axis] - 1 : 0);
  }
  // The value is chosen so that its term is about as large as the rest of the sum. It is a whole multiple of
  // the scale, so that exact data stay exact.
  const double usual = std::fabs(value_of(operand.recipe));
  const double value =
      op.schema().operands[index].content == Content::logits
          ? usual + std::ldexp(1, operand.recipe.scale) + std::floor(length * std::numbers::ln2)
          : 2 * usual + std::ldexp(1, operand.recipe.scale + static_cast<int>(length / 2));
  operand.overrides = {{at, round_to(operand.dtype, std::min(value, max_finite(operand.dtype)))}};
}

void draw_operand_values(const Op& op, int operand, Random& random, Case& test_case) {
  Recipe& recipe = test_case.operands[operand].recipe;
  recipe = draw_recipe(random.chance(0.5) ? recipe.kind : draw_kind(random), op, operand, random, test_case);
}

}  // namespace ulpfuzz
