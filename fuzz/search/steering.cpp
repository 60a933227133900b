#include "fuzz/search/steering.hpp"

#include "fuzz/search/generator.hpp"
#include "fuzz/search/mutation.hpp"

namespace ulpfuzz {
namespace {

constexpr int kTriesForAGap = 24;

// Some pairs are never met because they are impossible, and must not keep triples from their turn.
constexpr double kPairShare = 0.3;

// The other fields of a fresh case may rule out a combination that is possible.
constexpr int kDrawsAroundFeatures = 3;

void copy_feature(const Harness& harness, const WantedFeature& wanted, Case& test_case) {
  const Case& example = *wanted.example;
  const int number = wanted.factor.number;
  switch (wanted.factor.kind) {
    case CaseFactor::Kind::dim:
      return harness.limits().set_extent(test_case, number, example.dims[number].value);
    case CaseFactor::Kind::attribute: test_case.attributes[number] = example.attributes[number]; return;
    case CaseFactor::Kind::option: test_case.options[number] = example.options[number]; return;
    case CaseFactor::Kind::dtypes:
      for (std::size_t i = 0; i < test_case.operands.size(); ++i)
        test_case.operands[i].dtype = example.operands[i].dtype;
      return;
    case CaseFactor::Kind::axes: test_case.axes = example.axes; return;
    case CaseFactor::Kind::layout:
      test_case.operands[number].layout = example.operands[number].layout;
      test_case.operands[number].memory_of = example.operands[number].memory_of;
      break;
    case CaseFactor::Kind::mask: break;
  }
  test_case.operands[number].omitted = example.operands[number].omitted;
}

// Only a pattern means the same in another dtype. The other recipes of masks are common enough.
void copy_mask(const WantedFeature& wanted, Case& test_case) {
  if (wanted.factor.kind != CaseFactor::Kind::mask) return;
  const Recipe& recipe = wanted.example->operands[wanted.factor.number].recipe;
  if (recipe.kind == RecipeKind::mask) test_case.operands[wanted.factor.number].recipe = recipe;
}

}  // namespace

void Steering::note_judged(const Case& test_case, SizeClass size) {
  const std::string letters = feature_letters(*harness_, test_case);
  met_.add(letters);
  auto& examples = examples_.at(static_cast<std::size_t>(size));
  examples.resize(met_.features().size());
  const auto example = std::make_shared<const Case>(test_case);
  for (std::size_t factor = 0; factor < letters.size(); ++factor)
    examples[met_.number_of(factor, letters[factor])] = example;
}

std::vector<WantedFeature> Steering::choose(SizeClass size, Random& random) const {
  const auto& examples = examples_.at(static_cast<std::size_t>(size));
  const auto factor_of = [&](std::size_t number) { return met_.features()[number].factor; };
  const bool tries_pairs = random.chance(kPairShare);
  for (int tried = tries_pairs ? -kTriesForAGap : 0; tried < kTriesForAGap && !examples.empty(); ++tried) {
    std::vector<std::size_t> numbers;
    const std::size_t count = tried < 0 ? 2 : 3;
    for (std::size_t drawn = 0; drawn < count; ++drawn) {
      const auto number = static_cast<std::size_t>(random.between(0, std::ssize(examples) - 1));
      if (examples[number] && std::ranges::count(numbers, factor_of(number), factor_of) == 0)
        numbers.push_back(number);
    }
    std::ranges::sort(numbers);
    if (numbers.size() < count || met_.has(numbers)) continue;
    std::vector<WantedFeature> wanted;
    for (const std::size_t number : numbers)
      wanted.push_back({factors_[factor_of(number)], examples[number]});
    return wanted;
  }
  return {};
}

Case draw_case_with(const Harness& harness, std::span<const WantedFeature> wanted, SizeClass size,
                    Random& random) {
  for (int drawn = 0; drawn < kDrawsAroundFeatures; ++drawn) {
    Case test_case = draw_case(harness, size, random);
    for (const WantedFeature& each : wanted) copy_feature(harness, each, test_case);
    if (!settle_and_draw_values(harness, size, random, test_case)) continue;
    for (const WantedFeature& each : wanted) copy_mask(each, test_case);
    return test_case;
  }
  return draw_case(harness, size, random);
}

}  // namespace ulpfuzz
