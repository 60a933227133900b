#include "findings/summary/combinations.hpp"

#include <array>

#include "check/harness.hpp"

namespace ulpfuzz {
namespace {

// These bound the work for each case, and the memory for each target.
constexpr std::size_t kMostFactors = 40;
constexpr Index kMostLetters = 40;

// By how kernels tile their work. Beyond kLong, only whole tiles and a tail of one are told apart.
int class_of_size(Index size) {
  constexpr Index kVector = 8;
  constexpr Index kTile = 64;
  constexpr Index kLong = 1024;
  if (size < kVector) return size == 1 ? 0 : 1;
  if (const Index tail = size % kTile; tail <= 1) return (size > kLong ? 2 : 4) + static_cast<int>(tail);
  if (size > kLong) return 6;
  return size % kVector == 0 ? 7 : 8 + static_cast<int>(size % 2);
}

// By what is rarest in it. Broadcasting whole matrices is told apart from broadcasting within them.
int class_of_layout(const Op& op, const Case& test_case, int operand) {
  const Layout& layout = test_case.operands[operand].layout;
  const std::vector<std::string>& axes = op.schema().operands[operand].axes;
  constexpr Index kAlignedBytes = 16;
  if (!test_case.operands[operand].memory_of.empty()) return 11;
  for (std::size_t axis = axes.size(); axis-- > 0;) {
    if (layout.broadcasts(static_cast<int>(axis)) && op.extent(test_case, axes[axis]) > 1)
      return axis + 2 < axes.size() ? 1 : 10;
  }
  if (layout.step > 1) return 2;
  if (layout.offset * size_of(test_case.operands[operand].dtype) % kAlignedBytes != 0) return 3;
  if (layout.is_padded()) return 4;
  if (has_name(layout.order)) return 5 + static_cast<int>(layout.order);
  return layout.order == tokens_first() ? 8 : 9;
}

int class_of_mask(const Recipe& recipe) {
  const MaskPattern& mask = recipe.pattern;
  if (recipe.kind != RecipeKind::mask) return recipe.kind == RecipeKind::constant ? 1 : 2;
  if (mask.left_pad + mask.length > 0) return mask.left_pad > 0 ? 3 : 4;
  if (mask.block > 0) return 5;
  return mask.before >= 0 ? 6 : 7;
}

// By the rank, up to four, and by whether a row runs along the last axis, another one, or several.
Index class_of_axes(const Case& test_case) {
  const RealAxes& axes = test_case.axes;
  if (axes.empty()) return 0;
  const std::string& columns = test_case.dims.back().name;
  const Index along = std::ranges::count(axes, columns, &Setting<Index>::name) > 1 ? 2
                      : axes.back().name != columns                                ? 1
                                                                                   : 0;
  return 3 * std::min<Index>(std::ssize(axes), 4) + along;
}

Index class_of_option(const OptionSpec& spec, const std::string& value) {
  if (!spec.choices.empty()) return std::ranges::find(spec.choices, value) - spec.choices.begin();
  if (value == spec.spell(spec.default_value)) return 0;
  return value == spec.spell(spec.low) ? 1 : 2;
}

Index class_of(const Harness& harness, const Case& test_case, CaseFactor factor) {
  const int number = factor.number;
  switch (factor.kind) {
    case CaseFactor::Kind::dim: return class_of_size(test_case.dims[number].value);
    case CaseFactor::Kind::attribute: {
      const AttributeSpec& spec = harness.op().schema().attributes[number];
      const double value = test_case.attributes[number].value;
      return value == spec.default_value ? 0
                                         : 1 + std::ranges::find(spec.samples, value) - spec.samples.begin();
    }
    case CaseFactor::Kind::option:
      return class_of_option(harness.target().options[number], test_case.options[number].value);
    case CaseFactor::Kind::dtypes: {
      const auto is_the_cases = [&](const Signature& each) {
        return std::ranges::equal(each, test_case.operands, {}, {}, &Operand::dtype);
      };
      return std::ranges::find_if(harness.signatures(), is_the_cases) - harness.signatures().begin();
    }
    case CaseFactor::Kind::axes: return class_of_axes(test_case);
    default: break;
  }

  if (harness.op().access(test_case, number) == Access::absent) return 0;
  return factor.kind == CaseFactor::Kind::mask ? class_of_mask(test_case.operands[number].recipe)
                                               : class_of_layout(harness.op(), test_case, number);
}

// Combinations are numbered so that a new feature only adds to the end.
std::size_t pairs_below(std::size_t number) { return number * (number - 1) / 2; }
std::size_t triples_below(std::size_t number) { return pairs_below(number) * (number - 2) / 3; }

Index mark(std::vector<bool>& bits, std::size_t number) {
  if (bits[number]) return 0;
  bits[number] = true;
  return 1;
}

}  // namespace

std::vector<CaseFactor> factors_of(const Harness& harness) {
  const OpSchema& op = harness.op().schema();
  std::vector<CaseFactor> factors{{CaseFactor::Kind::dtypes}};
  const auto add = [&](CaseFactor::Kind kind, std::size_t count) {
    for (std::size_t number = 0; number < count; ++number)
      factors.push_back({kind, static_cast<int>(number)});
  };
  add(CaseFactor::Kind::dim, op.dims.size());
  add(CaseFactor::Kind::attribute, op.attributes.size());
  add(CaseFactor::Kind::option, harness.target().options.size());
  add(CaseFactor::Kind::layout, op.operands.size());
  for (int operand = 0; operand < harness.op().operand_count(); ++operand) {
    if (op.operands[operand].content == Content::mask) factors.push_back({CaseFactor::Kind::mask, operand});
  }
  if (!harness.limits().axes().ranks.empty()) factors.push_back({CaseFactor::Kind::axes});
  if (factors.size() > kMostFactors) factors.erase(factors.begin() + kMostFactors, factors.end());
  return factors;
}

std::string feature_letters(const Harness& harness, const Case& test_case) {
  std::string letters;
  for (const CaseFactor factor : factors_of(harness))
    letters += static_cast<char>('0' + class_of(harness, test_case, factor) % kMostLetters);
  return letters;
}

std::size_t Combinations::number_of(std::size_t factor, char letter) const {
  const std::vector<std::size_t>& numbers = of_factor_.at(factor);
  const auto found =
      std::ranges::find(numbers, letter, [&](std::size_t each) { return features_[each].letter; });
  return found != numbers.end() ? *found : features_.size();
}

bool Combinations::add(std::string_view letters) {
  const auto progress = [&] { return std::ssize(features_) + pairs_met_ + triples_met_; };
  const Index before = progress();
  of_factor_.resize(std::max(of_factor_.size(), letters.size()));
  std::vector<std::size_t> numbers;
  for (std::size_t factor = 0; factor < letters.size(); ++factor) {
    numbers.push_back(number_of(factor, letters[factor]));
    if (numbers.back() < features_.size()) continue;
    of_factor_[factor].push_back(features_.size());
    features_.push_back({factor, letters[factor]});
  }
  pairs_.resize(pairs_below(features_.size()));
  triples_.resize(triples_below(features_.size()));
  std::ranges::sort(numbers);
  for (std::size_t third = 0; third < numbers.size(); ++third) {
    for (std::size_t second = 0; second < third; ++second) {
      pairs_met_ += mark(pairs_, pairs_below(numbers[third]) + numbers[second]);
      const std::size_t start = triples_below(numbers[third]) + pairs_below(numbers[second]);
      for (std::size_t first = 0; first < second; ++first)
        triples_met_ += mark(triples_, start + numbers[first]);
    }
  }
  return progress() > before;
}

bool Combinations::has(std::span<const std::size_t> numbers) const {
  const std::size_t pair = pairs_below(numbers[1]) + numbers[0];
  return numbers.size() == 2 ? pairs_[pair] : triples_[triples_below(numbers[2]) + pair];
}

struct Combinations::Choices {
  std::array<Index, 4> ways{1};  // to choose so many features, each of another factor that varies
  Index constants = 0;           // the factors that do not
};

Combinations::Choices Combinations::choices() const {
  Choices choices;
  for (const std::vector<std::size_t>& numbers : of_factor_) {
    if (numbers.size() == 1) ++choices.constants;
    for (std::size_t count = 3; numbers.size() > 1 && count > 0; --count)
      choices.ways.at(count) += choices.ways.at(count - 1) * std::ssize(numbers);
  }
  return choices;
}

// A constant has met every other feature, and every pair that has been met.
Coverage::Share Combinations::pairs() const {
  const auto [ways, constants] = choices();
  return {pairs_met_ - constants * ways[1] - constants * (constants - 1) / 2, ways[2]};
}

Coverage::Share Combinations::triples() const {
  const auto [ways, constants] = choices();
  const Index two_constants = constants * (constants - 1) / 2;
  return {
      triples_met_ - constants * pairs().met - two_constants * ways[1] - two_constants * (constants - 2) / 3,
      ways[3]};
}

}  // namespace ulpfuzz
