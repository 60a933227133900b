// The recipes as users see them: names, parameters and defaults.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/recipe.hpp"

namespace ulpfuzz {

constexpr int kLargestScale = 1100;

struct RecipeInfo {
  std::string_view name;
  Recipe defaults;
  int largest_spread;  // 0 if the recipe has no spread
  bool has_scale;
  bool has_value;
  bool has_one_in;
  bool has_axis;
  bool has_count = false;
};

struct MaskField {
  const char* name;
  Index MaskPattern::* field;
};

constexpr MaskField kMaskFields[] = {{"shift", &MaskPattern::shift},       {"before", &MaskPattern::before},
                                     {"after", &MaskPattern::after},       {"block", &MaskPattern::block},
                                     {"left_pad", &MaskPattern::left_pad}, {"length", &MaskPattern::length}};

std::span<const RecipeInfo> recipe_catalog();
const RecipeInfo& info_of(RecipeKind kind);

// The named recipe with its defaults. "ones" and "zeros" are constants.
Recipe recipe_named(std::string_view name);

double value_of(const Recipe& recipe);
void set_value(Recipe& recipe, double value);

std::string_view name_of(Sign sign);
Sign parse_sign(std::string_view text);

std::string describe(const Recipe& recipe);  // "wide(scale=0, spread=8)"

}  // namespace ulpfuzz
