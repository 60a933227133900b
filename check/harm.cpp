#include "check/harm.hpp"

#include "check/limits/value_limits.hpp"
#include "core/recipe_catalog.hpp"

namespace ulpfuzz {
namespace {

const ValueLimits kOrdinary{.only_ordinary = true};
constexpr double kLeastExcusedByDependence = 0x1p32;

// A user's op may take a mask or garbage in any operand. Its reference excuses the results that depend on
// them.
bool may_hold_specials(const Op& op) { return op.budget_source() != BudgetSource::proven; }

// But a gradient with a NaN or an Inf comes of a step that has overflowed already.
bool may_hold_specials(const Op& op, const OperandSpec& spec) {
  return may_hold_specials(op) && !spec.name.starts_with("grad_out");
}

bool is_narrow(DType dtype) { return size_of(dtype) == 1 && dtype != DType::e8m0; }

bool is_extreme_value(const Op& op, const OperandSpec& spec, DType dtype, double value) {
  if (may_hold_specials(op, spec) && !(std::fabs(value) < max_finite(dtype))) return false;
  if (is_narrow(dtype)) return !std::isfinite(value);
  return !kOrdinary.admits_value(spec, dtype, value);
}

bool is_extreme_recipe(const Op& op, const OperandSpec& spec, Operand operand) {
  using enum RecipeKind;
  Recipe& recipe = operand.recipe;
  if (recipe.kind == constant) return is_extreme_value(op, spec, operand.dtype, value_of(recipe));
  const bool has_specials = recipe.kind == special || recipe.kind == masked || recipe.kind == padded;
  if (has_specials && may_hold_specials(op, spec)) recipe.kind = normal;
  if (is_narrow(operand.dtype)) return (has_specials && recipe.kind != normal) || recipe.kind == any_bits;
  return !kOrdinary.admits_recipe(spec, operand);
}

bool is_extreme(const Op& op, const Case& test_case, int number) {
  const OperandSpec& spec = op.schema().operands[number];
  const Operand& operand = test_case.operands[number];
  if (!is_read(op.access(test_case, number)) || is_integer(operand.dtype) || operand.file) return false;
  const auto is_outside = [&](double value) {
    // A listed value may be garbage in a slot that the result does not depend on.
    return is_extreme_value(op, spec, operand.dtype, value) &&
           !(may_hold_specials(op, spec) && std::fabs(value) > kLeastExcusedByDependence);
  };
  if (std::ranges::any_of(operand.overrides, is_outside, &Override::value)) return true;
  if (operand.literal.empty()) return is_extreme_recipe(op, spec, operand);
  // A list of ordinary values has a few that are near zero by chance.
  const auto is_tiny = [&](double value) { return std::fabs(value) < 1 && is_outside(value); };
  const Index tiny = std::ranges::count_if(operand.literal, is_tiny);
  return std::ranges::count_if(operand.literal, is_outside) > tiny ||
         (tiny > 0 && 4 * tiny >= std::ssize(operand.literal) - std::ranges::count(operand.literal, 0.0));
}

// A true -Inf comes of a mask.
bool is_out_of_range(double result, DType dtype) {
  return !is_integer(dtype) && result != -HUGE_VAL && !(std::fabs(result) <= max_finite(dtype));
}

// Of the wrong values that came of such inputs, if there are any.
std::optional<Impact> worst_impact(const Outcome& outcome, Values inputs) {
  std::optional<Impact> worst;
  for (const Violation& each : outcome.violations) {
    if (each.is_classed_by_harm() && each.inputs == inputs)
      worst = std::min(each.impact, worst.value_or(each.impact));
  }
  return worst;
}

// The first changes only the extreme operands. The second has small whole numbers, among which one lost term
// shows.
std::array<Case, 2> with_ordinary_values(const Op& op, const Case& test_case) {
  std::array cases{test_case, test_case};
  for (int number = 0; number < op.operand_count(); ++number) {
    const OperandSpec& spec = op.schema().operands[number];
    const auto refill = [&](Operand& operand, std::string_view recipe) {
      operand.literal.clear();
      operand.overrides.clear();
      operand.recipe = recipe_named(recipe);
      if (spec.usually_positive) operand.recipe.sign = Sign::positive;
    };
    const Operand& operand = test_case.operands[number];
    const bool has_extremes = is_extreme(op, test_case, number);
    if (has_extremes) refill(cases[0].operands[number], "normal");
    if (has_extremes || (is_read(op.access(test_case, number)) && !is_integer(operand.dtype) &&
                         !operand.file && spec.content != Content::mask))
      refill(cases[1].operands[number], "exact");
  }
  return cases;
}

}  // namespace

bool has_extreme_values(const Op& op, const Case& test_case) {
  for (int number = 0; number < op.operand_count(); ++number) {
    if (is_extreme(op, test_case, number)) return true;
  }
  return false;
}

void class_by_harm(const Op& op, const Case& test_case, const Contract& contract, bool has_extremes,
                   Violation& violation) {
  const double result = violation.worst.value().expected;
  // Ordinary values too may be outside the domain of a fast intrinsic. A user's op tells its own extreme
  // ones.
  if (!may_hold_specials(op)) violation.inputs = Values::ordinary;
  if (has_extremes || is_out_of_range(result, test_case.operand(violation.operand).dtype))
    violation.inputs = Values::extreme;
  const bool promises_precision = contract.promises_precision || op.budget_source() == BudgetSource::author;
  const bool promises_values =
      contract.promises_extreme_values || (contract.promises_nan && std::isnan(result));
  if ((violation.impact == Impact::last_bits && !promises_precision) ||
      (violation.inputs == Values::extreme && !promises_values))
    violation.severity = Severity::hazard;
}

std::optional<Case> at_promised_sizes(const Op& op, const Case& test_case, const Outcome& outcome) {
  if (op.is_promised(test_case) || worst_impact(outcome, Values::ordinary) != Impact::gross)
    return std::nullopt;
  Case resized = test_case;
  resized.dims = op.default_case().dims;
  for (Operand& operand : resized.operands) {
    if (operand.file || !operand.literal.empty()) return std::nullopt;
    operand.overrides.clear();
  }
  op.repair(resized);
  return resized;
}

std::optional<MilderFailure> find_milder_failure(const Op& op, const Case& test_case, const Outcome& outcome,
                                                 const std::function<Outcome(const Case&)>& check) {
  const std::optional<Impact> impact = worst_impact(outcome, Values::extreme);
  if (!impact || !has_extreme_values(op, test_case)) return std::nullopt;
  for (Case& milder : with_ordinary_values(op, test_case)) {
    Outcome again = check(milder);
    if (const std::optional<Impact> left = worst_impact(again, Values::ordinary); left && *left <= *impact)
      return MilderFailure{std::move(milder), std::move(again)};
  }
  return std::nullopt;
}

}  // namespace ulpfuzz
