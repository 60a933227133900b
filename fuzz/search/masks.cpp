#include "fuzz/search/masks.hpp"

#include <cmath>
#include <limits>

#include "core/recipe_catalog.hpp"

namespace ulpfuzz {
namespace {

constexpr double kModelShare = 0.6;

// A window or a block. Kernels skip whole tiles, and so go wrong where its ends meet theirs.
Index draw_span(Index keys, Random& random) {
  const Index span = random.log_between(1, std::max<Index>(keys - 1, 1));
  if (random.chance(0.5)) return span;
  const auto power = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(span)));
  return std::max<Index>(power + random.between(-1, 1), 1);
}

MaskPattern draw_pattern(Index queries, Index keys, bool varies_by_query, Random& random) {
  MaskPattern mask;
  const bool is_only_padding = !varies_by_query || random.chance(0.15);
  if (is_only_padding || random.chance(0.3))
    (random.chance(0.5) ? mask.left_pad : mask.length) = draw_padding(keys + 1, random);
  if (is_only_padding) return mask;
  // With a cache, the queries are the last of the keys.
  if (keys > queries && random.chance(0.7)) mask.shift = keys - queries;
  const Index form = random.between(0, 2);
  if (form == 1) mask.before = mask.after = draw_span(keys, random);
  if (form == 2) mask.block = draw_span(keys, random);
  if (form == 0 || random.chance(0.6)) mask.after = 0;
  return mask;
}

Recipe draw_random_mask(DType dtype, Index keys, Random& random) {
  const Index one_in = random.pick<Index>({2, 2, 8, 64});
  if (random.chance(0.35)) return recipe_named(dtype == DType::boolean ? "ones" : "zeros");
  if (dtype == DType::boolean) {
    return random.chance(0.7) ? Recipe{.kind = RecipeKind::labels, .count = one_in}
                              : Recipe{.kind = RecipeKind::exact, .one_in = one_in};
  }
  const int scale = random.pick({0, -kLargestScale});
  switch (random.between(0, 3)) {
    case 0: return {};
    case 1: return {.kind = RecipeKind::masked, .scale = scale, .one_in = one_in};
    case 2: return {.kind = RecipeKind::padded, .scale = scale, .count = draw_padding(keys, random)};
    default:
      return {.kind = RecipeKind::exact,
              .sign = Sign::negative,
              .scale = random.pick({13, 30, kLargestScale}),
              .one_in = one_in};
  }
}

}  // namespace

// Padding on the left hides whole tiles before a kernel has met a finite logit.
Index draw_padding(Index terms, Random& random) { return random.between(1, std::max<Index>(terms - 1, 1)); }

Recipe draw_mask(const Op& op, const Case& test_case, int operand, Random& random) {
  const Operand& mask = test_case.operands[operand];
  const std::vector<std::string>& axes = op.schema().operands[operand].axes;
  const auto rank = static_cast<int>(axes.size());
  const Index keys = op.extent(test_case, axes.back());
  if (rank < 2 || !random.chance(kModelShare)) return draw_random_mask(mask.dtype, keys, random);
  Recipe recipe = info_of(RecipeKind::mask).defaults;
  recipe.pattern =
      draw_pattern(op.extent(test_case, axes[rank - 2]), keys, !mask.layout.broadcasts(rank - 2), random);
  // The lowest double saturates to the lowest number of any dtype.
  constexpr double kLowest = std::numeric_limits<double>::lowest();
  if (mask.dtype != DType::boolean)
    set_value(recipe, random.pick({-HUGE_VAL, -HUGE_VAL, kLowest, kLowest, -1e4, -1e9}));
  return recipe;
}

unsigned draw_mask_broadcast(int rank, Random& random) {
  const unsigned queries = 1U << (rank - 2);
  const unsigned leading = queries - 1;
  const unsigned heads = leading & ~1U;
  return random.pick({heads, heads, leading, leading, heads | queries, leading & 1U});
}

}  // namespace ulpfuzz
