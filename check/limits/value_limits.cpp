#include "check/limits/value_limits.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "core/names.hpp"
#include "core/quantity.hpp"
#include "core/recipe_catalog.hpp"

namespace ulpfuzz {
namespace {

// The magnitudes that training and inference meet.
constexpr double kLeastOrdinary = 1e-6;
constexpr double kMostOrdinary = 1e4;

// The recipes' normal values come from 64 coin flips, and so end at this many deviations.
constexpr double kNormalTail = 8.125;

// What is known of a set of values before they are rounded to their dtype.
struct Magnitudes {
  double least;
  double most;
  double typical;             // the smallest that is common, zeros apart; 0 if all are zero
  Sign sign = Sign::natural;  // natural for both signs
};

Magnitudes magnitudes_about(double centre, double radius) {
  const double size = std::fabs(centre);
  if (radius > size) return {0, size + radius, size};
  return {size - radius, size + radius, size, centre < 0 ? Sign::negative : Sign::positive};
}

// Without the -Inf of a mask. Nothing for the kinds that are made to be extreme.
std::optional<Magnitudes> natural_magnitudes(const Recipe& recipe) {
  // Clamped, so that a tiny scale is not taken for zeros.
  const double unit = std::ldexp(1.0, std::max(recipe.scale, -1074));
  const double widest = std::ldexp(1.0, recipe.scale + recipe.spread);
  const double value = value_of(recipe);
  using enum RecipeKind;
  switch (recipe.kind) {
    case normal:
    case masked:
    case padded: return Magnitudes{0, kNormalTail * unit, unit};
    case uniform: return Magnitudes{0, unit, unit};
    case one_signed: return Magnitudes{0, unit, unit, Sign::positive};
    case constant: return magnitudes_about(value, 0);
    case large_mean:
      if (!std::isnormal(value)) return std::nullopt;
      return magnitudes_about(value, std::ldexp(kNormalTail, std::ilogb(value) - recipe.spread));
    case wide: {
      const double least = std::ldexp(1.0, std::max(recipe.scale - recipe.spread, -1074));
      return Magnitudes{least, 2 * widest, least};
    }
    case cancelling: return Magnitudes{0, 2 * kNormalTail * unit, unit};
    case outliers: return Magnitudes{0, std::max(kNormalTail * unit, 2 * widest), unit};
    case exact: return Magnitudes{recipe.one_in > 1 ? 0 : unit, widest, unit};
    case labels:
      return Magnitudes{0, static_cast<double>(std::max<Index>(recipe.count, 2) - 1), 1, Sign::positive};
    default: return std::nullopt;
  }
}

// Rounding keeps the order of values, so it is enough to round the ends.
bool lies_in(const OperandRange& range, const Magnitudes& sizes, DType dtype) {
  const auto stored = [&](double size) {
    const double largest = max_finite(dtype) + (is_signed_integer(dtype) ? 1 : 0);
    return is_integer(dtype) ? std::trunc(std::min(size, largest)) : round_to(dtype, std::min(size, largest));
  };
  const double low = sizes.sign == Sign::positive ? stored(sizes.least) : -stored(sizes.most);
  const double high = sizes.sign == Sign::negative ? -stored(sizes.least) : stored(sizes.most);
  return low >= range.low && high <= range.high;
}

bool are_within(const ValueLimits& limits, const OperandSpec& spec, DType dtype, const Magnitudes& sizes) {
  double least = kLeastOrdinary;
  double most = kMostOrdinary;
  if (const auto found = limits.ranges.find(spec.name); found != limits.ranges.end()) {
    if (!std::isfinite(sizes.most) || !lies_in(found->second, sizes, unpacked(dtype))) return false;
    // What the user has asked for by a range is ordinary to them.
    for (const double end : {std::fabs(found->second.low), std::fabs(found->second.high)}) {
      if (end > 0) least = std::min(least, end);
      most = std::max(most, end);
    }
  }
  return !limits.only_ordinary || (sizes.most <= most && (sizes.typical == 0 || sizes.typical >= least));
}

bool is_unlimited(const ValueLimits& limits, const OperandSpec& spec, DType dtype) {
  if (spec.content == Content::labels || dtype == DType::boolean) return true;
  return !limits.ranges.contains(spec.name) && (!limits.only_ordinary || spec.content == Content::mask);
}

bool may_be_masked(const ValueLimits& limits, const OperandSpec& spec) {
  return spec.content == Content::logits && !limits.ranges.contains(spec.name);
}

void add_range(const std::string& text, ValueLimits& limits) {
  const std::size_t equals = text.find('=');
  const std::size_t colon = text.find(':', equals);
  if (colon == std::string::npos) throw InputError(quoted_text(text) + " is not OPERAND=LOW:HIGH");
  const std::string name(trimmed(std::string_view(text).substr(0, equals)));
  within(name, [&] {
    const OperandRange range{parse_real(text.substr(equals + 1, colon - equals - 1)),
                             parse_real(text.substr(colon + 1))};
    if (!std::isfinite(range.low) || !std::isfinite(range.high)) throw InputError("both ends must be finite");
    if (range.low > range.high) throw InputError("the range ends before it begins");
    if (!limits.ranges.emplace(name, range).second) throw InputError("it has two ranges");
  });
}

}  // namespace

bool ValueLimits::admits_recipe(const OperandSpec& spec, const Operand& operand) const {
  if (is_unlimited(*this, spec, operand.dtype)) return true;
  const Recipe& recipe = operand.recipe;
  if (recipe.kind == RecipeKind::mask)
    return recipe.sign == Sign::natural && admits_value(spec, operand.dtype, 0) &&
           admits_value(spec, operand.dtype, value_of(recipe));
  const bool masks = recipe.kind == RecipeKind::masked || recipe.kind == RecipeKind::padded;
  if (masks && (!may_be_masked(*this, spec) || recipe.sign == Sign::positive)) return false;
  Recipe scaled = recipe;
  scaled.scale += integer_scale(recipe.kind, unpacked(operand.dtype));
  std::optional<Magnitudes> sizes = natural_magnitudes(scaled);
  if (!sizes) return false;
  if (recipe.sign != Sign::natural) sizes->sign = recipe.sign;
  return are_within(*this, spec, operand.dtype, *sizes);
}

bool ValueLimits::admits_value(const OperandSpec& spec, DType dtype, double value) const {
  return is_unlimited(*this, spec, dtype) || (may_be_masked(*this, spec) && value <= -max_finite(dtype)) ||
         are_within(*this, spec, dtype, magnitudes_about(value, 0));
}

bool ValueLimits::admits(const Op& op, const Case& test_case) const {
  for (int number = 0; number < op.operand_count() && !empty(); ++number) {
    if (!is_read(op.access(test_case, number))) continue;
    const OperandSpec& spec = op.schema().operands[number];
    const Operand& operand = test_case.operands[number];
    const auto is_admitted = [&](double value) { return admits_value(spec, operand.dtype, value); };
    const bool has_recipe = operand.literal.empty() && !operand.file;
    if ((has_recipe && !admits_recipe(spec, operand)) || !std::ranges::all_of(operand.literal, is_admitted) ||
        !std::ranges::all_of(operand.overrides, is_admitted, &Override::value))
      return false;
  }
  return true;
}

std::vector<std::string> ValueLimits::describe() const {
  std::vector<std::string> phrases;
  if (only_ordinary) phrases.emplace_back("ordinary values");
  for (const auto& [name, range] : ranges)
    phrases.push_back(fmt::format("{} from {} to {}", name, range.low, range.high));
  return phrases;
}

void ValueLimits::require_operands(const std::vector<const Op*>& ops) const {
  std::vector<std::string> inputs;
  for (const Op* op : ops) {
    for (const OperandSpec& spec : op->schema().operands) {
      if (is_read(spec.access) && spec.content != Content::labels &&
          std::ranges::count(inputs, spec.name) == 0)
        inputs.push_back(spec.name);
    }
  }
  for (const auto& [name, range] : ranges) {
    if (std::ranges::count(inputs, name) == 0) {
      throw InputError(fmt::format("--range: {} is no input that can have a range; those are {}",
                                   quoted_text(name), fmt::join(inputs, ", ")));
    }
  }
}

ValueLimits parse_value_limits(const std::string& values, const std::vector<std::string>& ranges) {
  ValueLimits limits;
  const std::vector<std::string> choices{"any", "ordinary"};
  if (!values.empty())
    limits.only_ordinary = within("--values", [&] { return find_name("value", values, choices); }) == 1;
  within("--range", [&] {
    for (const std::string& list : ranges) {
      if (split(list, ',').empty()) throw InputError("the value is empty");
      for (const std::string& part : split(list, ',')) add_range(part, limits);
    }
  });
  return limits;
}

}  // namespace ulpfuzz
