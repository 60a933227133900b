// Simplifies a case's values: towards ones, small whole numbers, few non-zeros, and the mildest magnitude
// that fails.
#include <fmt/core.h>

#include <numeric>

#include "core/recipe_catalog.hpp"
#include "minimize/shrinker.hpp"

namespace ulpfuzz {
namespace {

constexpr double kPlainNumbers[] = {1, 0, -1, 2, -2, 3, 0.5};
constexpr Index kValuesSampled = 4096;
constexpr std::size_t kMostBlocks = 32;
constexpr std::size_t kMostValuesOneByOne = 24;
constexpr std::size_t kMostValuesWorthListing = 64;
constexpr int kPlainExponents = 3;
constexpr int kNumbersPerDecade = 90;  // numbers with two significant digits: 1.0 to 9.9

// Lower is simpler.
enum class Simplicity { constant, listed, whole_numbers, normal, other };

bool follows_recipe(const Operand& operand) { return operand.literal.empty() && !operand.file; }

Simplicity simplicity_of(const Operand& operand) {
  if (is_constant(operand)) return Simplicity::constant;
  if (operand.file) return Simplicity::other;
  const bool has_few = operand.literal.empty() ? operand.recipe.kind == RecipeKind::constant
                                               : operand.literal.size() <= kMostValuesWorthListing;
  if (has_few) return Simplicity::listed;
  if (!operand.literal.empty() || !operand.overrides.empty() || operand.recipe.scale != 0)
    return Simplicity::other;
  if (operand.recipe.kind == RecipeKind::exact) return Simplicity::whole_numbers;
  return operand.recipe.kind <= RecipeKind::one_signed ? Simplicity::normal : Simplicity::other;
}

std::size_t plainness(double value) { return std::ranges::find(kPlainNumbers, value) - kPlainNumbers; }

double with_digits(double value, int digits) {
  return std::isfinite(value) ? std::strtod(fmt::format("{:.{}e}", value, digits - 1).c_str(), nullptr)
                              : value;
}

// Counts through the numbers with two significant digits: 0 gives 1.0, 1 gives 1.1, and -1 gives 0.99.
double two_digit_number(Index number) {
  const Index decade = (number >= 0 ? number : number - kNumbersPerDecade + 1) / kNumbersPerDecade;
  return std::strtod(fmt::format("{}e{}", 10 + number - decade * kNumbersPerDecade, decade - 1).c_str(),
                     nullptr);
}

// The index of the first two-digit number that is at least as far from 1 as `magnitude`.
Index two_digit_number_beyond(double magnitude) {
  Index number = static_cast<Index>(std::floor(std::log10(magnitude)) - 1) * kNumbersPerDecade;
  while (two_digit_number(number) < magnitude) ++number;
  return number - (number <= 0 && two_digit_number(number) > magnitude ? 1 : 0);
}

// Finds the setting nearest to `mild` that still fails, given that `harsh` fails. `take` tries a setting and
// keeps it if it fails.
void bisect(Index mild, Index harsh, const std::function<bool(Index)>& take) {
  if (mild == harsh || take(mild)) return;
  while (std::abs(harsh - mild) > 1) {
    const Index middle = std::midpoint(mild, harsh);
    (take(middle) ? harsh : mild) = middle;
  }
}

class OperandSearch {
 public:
  OperandSearch(Shrinker& shrinker, int index) : shrinker_(shrinker), index_(index) {}

  void simplify_recipe() {
    const Operand now = operand();
    if (is_integer(now.dtype)) {
      take([&](Operand& each) { set_constant(each, each.dtype == DType::boolean ? 1 : 0); });
      return;
    }
    Candidates candidates;
    const std::size_t plainer = is_constant(now) ? plainness(value_of(now.recipe)) : std::size(kPlainNumbers);
    for (const double value : std::span(kPlainNumbers).first(plainer))
      candidates.push_back(edited([&](Operand& each) { set_constant(each, value); }));
    for (const double value : is_constant(now) ? std::vector<double>{} : suspect_values())
      candidates.push_back(edited([&](Operand& each) { set_constant(each, value); }));
    for (const auto& [simplicity, name] :
         {std::pair(Simplicity::whole_numbers, "exact"), std::pair(Simplicity::normal, "normal")}) {
      if (simplicity >= simplicity_of(now)) continue;
      candidates.push_back(edited([recipe = name](Operand& each) { set_recipe(each, recipe); }));
    }
    if (!now.overrides.empty()) candidates.push_back(edited([](Operand& each) { each.overrides.clear(); }));
    shrinker_.take_first(candidates);
    if (simplicity_of(operand()) > Simplicity::listed && follows_recipe(operand())) soften_parameters();
  }

  void simplify_values() {
    const Index count = element_count(shrinker_.best(), index_);
    // A nondeterministic sum shows less often as its terms are zeroed, so long lists are left alone.
    const bool needs_many = shrinker_.violation().kind == Kind::nondeterministic;
    const Index most = needs_many ? static_cast<Index>(kMostValuesWorthListing) : kLongestList;
    if (!is_constant(operand()) && count > 0 && count <= most && operand().layout.broadcast == 0)
      return simplify_list();
    if (operand().recipe.kind == RecipeKind::constant && operand().literal.empty()) {
      soften(value_of(operand().recipe), [](Operand& each, double value) { set_value(each.recipe, value); });
    }
    for (std::size_t i = std::min(operand().overrides.size(), kMostValuesWorthListing); i-- > 0;) {
      if (take([&](Operand& each) { each.overrides.erase(each.overrides.begin() + i); })) continue;
      soften(operand().overrides[i].value,
             [&](Operand& each, double value) { each.overrides[i].value = value; });
    }
  }

 private:
  using Setter = std::function<void(Operand&, double)>;

  Operand operand() const { return shrinker_.steps().back().test_case.operands[index_]; }

  std::optional<Case> edited(const std::function<void(Operand&)>& edit) const {
    return shrinker_.edited([&](Case& test_case) { edit(test_case.operands[index_]); });
  }
  bool take(const std::function<void(Operand&)>& edit) { return shrinker_.take_first({edited(edit)}); }

  // The operand's own values that are likeliest to be the cause: the first, the extremes, NaN and Inf.
  std::vector<double> suspect_values() const {
    const Case best = shrinker_.best();
    std::vector<double> values =
        values_of(best, index_, std::min(element_count(best, index_), kValuesSampled));
    for (const Override& entry : best.operands[index_].overrides) values.push_back(entry.value);
    std::vector<double> suspects;
    for (const auto is_special :
         {+[](double x) { return std::isnan(x); }, +[](double x) { return std::isinf(x); }}) {
      if (const auto found = std::ranges::find_if(values, is_special); found != values.end())
        suspects.push_back(*found);
    }
    std::erase_if(values, [](double value) { return !std::isfinite(value) || value == 0; });
    if (values.empty()) return suspects;
    suspects.insert(suspects.begin(), {values.front(), std::ranges::max(values), std::ranges::min(values),
                                       std::ranges::min(values, {}, [](double x) { return std::fabs(x); })});
    return suspects;
  }

  void soften_parameters() {
    const Recipe start = operand().recipe;
    take([](Operand& each) { each.recipe.sign = Sign::natural; });
    bisect(0, start.scale, [&](Index scale) {
      return take([&](Operand& each) { each.recipe.scale = static_cast<int>(scale); });
    });
    if (info_of(start.kind).largest_spread > 0) {
      bisect(0, start.spread, [&](Index spread) {
        return take([&](Operand& each) { each.recipe.spread = static_cast<int>(spread); });
      });
    }
    // Makes special values more frequent, since a rare one occurs only in a large case.
    for (const Index one_in : {1, 2, 4, 16}) {
      if (one_in < operand().recipe.one_in) take([&](Operand& each) { each.recipe.one_in = one_in; });
    }
    for (const MaskField& part : kMaskFields) {
      if (start.pattern.*part.field != MaskPattern{}.*part.field)
        take([&](Operand& each) { each.recipe.pattern.*part.field = MaskPattern{}.*part.field; });
    }
    if (start.kind == RecipeKind::large_mean)
      soften(value_of(start), [](Operand& each, double value) { set_value(each.recipe, value); });
  }

  // Tries to replace a value by one of kPlainNumbers, then by the two-digit number nearest to 1 that fails,
  // and then by itself with fewer digits.
  void soften(double value, const Setter& set) {
    const DType dtype = operand().dtype;
    if (is_integer(dtype)) return;
    const auto with = [&](double number) {
      return std::isfinite(round_to(dtype, number)) ? edited([&](Operand& each) { set(each, number); })
                                                    : std::nullopt;
    };
    Candidates plain;
    for (const double number : std::span(kPlainNumbers).first(plainness(value)))
      plain.push_back(with(number));
    if (shrinker_.take_first(plain) || plainness(value) < std::size(kPlainNumbers) || std::isnan(value))
      return;
    if (std::isinf(value)) {
      value = std::copysign(max_finite(dtype), value);
      if (!shrinker_.take_first({with(value)})) return;
    }
    const auto take_number = [&](Index number) {
      return shrinker_.take_first({with(std::copysign(two_digit_number(number), value))});
    };
    const std::size_t steps_before = shrinker_.steps().size();
    const Index beyond = two_digit_number_beyond(std::fabs(value));
    bisect(0, beyond, take_number);
    if (shrinker_.steps().size() > steps_before || with_digits(value, 2) == value || take_number(beyond))
      return;
    Candidates shorter;
    for (int digits = 3; digits < 17 && with_digits(value, digits) != value; ++digits)
      shorter.push_back(with(with_digits(value, digits)));
    shrinker_.take_first(shorter);
  }

  bool take_list(const std::vector<double>& values) {
    const Axes shape = shrinker_.op().geometry(shrinker_.best(), index_).shape;
    return take([&](Operand& each) { set_values(each, shape, values); });
  }

  static std::vector<std::size_t> positions_unlike(const std::vector<double>& values, double background) {
    std::vector<std::size_t> positions;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (values[i] != background && values[i] != 0) positions.push_back(i);
    }
    return positions;
  }

  // Sets ever smaller blocks of values to the background, for as long as few blocks have to stay.
  void clear_blocks(std::vector<double>& values, double background) {
    std::vector<std::size_t> left = positions_unlike(values, background);
    for (std::size_t block = std::bit_ceil(left.size()); block >= 1 && left.size() <= kMostBlocks * block;
         block /= 2) {
      for (std::size_t first = 0; first < left.size(); first += block) {
        std::vector<double> cleared = values;
        for (std::size_t i = first; i < std::min(first + block, left.size()); ++i)
          cleared[left[i]] = background;
        if (take_list(cleared)) values = std::move(cleared);
      }
      left = positions_unlike(values, background);
    }
  }

  // Scales all values towards 1 by the same power of two, which does not change how they round.
  void rescale(std::vector<double>& values) {
    const std::vector<double> start = values;
    double largest = 0;
    for (const double value : start)
      largest = std::isfinite(value) ? std::max(largest, std::fabs(value)) : largest;
    const int exponent = largest > 0 ? std::ilogb(largest) : 0;
    if (std::abs(exponent) <= kPlainExponents) return;
    bisect(0, exponent, [&](Index milder) {
      std::vector<double> scaled = start;
      for (double& value : scaled) value = std::ldexp(value, static_cast<int>(milder) - exponent);
      if (!take_list(scaled)) return false;
      values = std::move(scaled);
      return true;
    });
  }

  void simplify_list() {
    const std::size_t steps_before = shrinker_.steps().size();
    const Case start = shrinker_.best();
    std::vector<double> values = values_of(start, index_, element_count(start, index_));
    if (values.size() <= kMostValuesWorthListing) take_list(values);
    clear_blocks(values, 0);
    if (is_integer(operand().dtype)) return;
    if (positions_unlike(values, 0).size() > kMostValuesOneByOne) clear_blocks(values, 1);
    const std::vector<std::size_t> left = positions_unlike(values, 1);
    // If the list is still long, the recipe is easier to read, so undo these steps.
    const bool is_long =
        simplicity_of(operand()) > Simplicity::listed || left.size() > kMostValuesWorthListing;
    if (is_long && follows_recipe(start.operands[index_])) return shrinker_.go_back_to(steps_before);

    if (left.size() > 1) rescale(values);
    for (int digits = 0; digits <= 2 && left.size() > 1; ++digits) {
      std::vector<double> rounded = values;
      for (double& value : rounded)
        value = digits == 0 ? std::round(value) + 0.0 : with_digits(value, digits);
      if (!take_list(rounded)) continue;
      values = std::move(rounded);
      break;
    }
    if (left.size() > kMostValuesOneByOne) return;
    const Axes shape = shrinker_.op().geometry(start, index_).shape;
    for (const std::size_t position : left) {
      if (values[position] == 0) continue;
      soften(values[position], [&](Operand& each, double value) {
        std::vector<double> changed = values;
        changed[position] = value;
        set_values(each, shape, std::move(changed));
      });
      values = values_of(shrinker_.best(), index_, std::ssize(values));
    }
  }

  Shrinker& shrinker_;
  int index_;
};

// Simplifies all inputs in one step, since changing one at a time often loses the failure.
void simplify_all_recipes(Shrinker& shrinker) {
  const Case best = shrinker.best();
  const auto all = [&](const char* recipe, Simplicity simplicity, const Signature* signature) {
    return shrinker.edited([&](Case& test_case) {
      for (const int index : inputs_of(shrinker.op(), best)) {
        Operand& operand = test_case.operands[index];
        if (is_integer(operand.dtype) || simplicity_of(operand) <= simplicity) continue;
        set_recipe(operand, recipe);
        if (signature != nullptr) set_dtypes(test_case, *signature);
      }
    });
  };
  Candidates candidates{all("ones", Simplicity::constant, nullptr)};
  // A sum of ones that a narrow output rounds may show its error in a wider one.
  for (const Signature& signature : shrinker.harness().signatures()) {
    if (signature.front() == best.operands.front().dtype)
      candidates.push_back(all("ones", Simplicity::constant, &signature));
  }
  candidates.push_back(all("exact", Simplicity::whole_numbers, nullptr));
  candidates.push_back(all("normal", Simplicity::normal, nullptr));
  shrinker.take_first(candidates);
}

}  // namespace

void simplify_recipes(Shrinker& shrinker) {
  simplify_all_recipes(shrinker);
  for (const int index : inputs_of(shrinker.op(), shrinker.best()))
    OperandSearch(shrinker, index).simplify_recipe();
  shrinker.take_first({shrinker.edited([&](Case& test_case) {
    const Op& op = shrinker.op();
    test_case.seed = 0;
    for (int index = 0; index < op.operand_count(); ++index) {
      if (!is_read(op.access(test_case, index)))
        test_case.operands[index].recipe = op.default_case().operands[index].recipe;
    }
  })});
}

void simplify_values(Shrinker& shrinker) {
  for (const int index : inputs_of(shrinker.op(), shrinker.best()))
    OperandSearch(shrinker, index).simplify_values();
}

}  // namespace ulpfuzz
