#include "minimize/size_rule.hpp"

#include <fmt/format.h>

#include <numeric>

#include "core/quantity.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kFewestMultiples = 3;

// The rule for when `lowest` is the smallest failing size, and no larger size that was tried passes.
std::string threshold_rule(const std::string& name, Index lowest, const AllowedSizes& allowed,
                           const SizeAnswers& answers) {
  const auto first_failing = answers.lower_bound(lowest);
  if (first_failing == answers.begin()) {
    if (lowest <= allowed.nearest_above(1)) return "";
    return fmt::format("down to {} = {}, the least that was checked", name, with_commas(lowest));
  }
  const Index first_untried = allowed.nearest_above(std::prev(first_failing)->first + 1);
  if (first_untried >= lowest) return fmt::format("from {} = {}", name, with_commas(lowest));
  return fmt::format("from some {} between {} and {}", name, with_commas(first_untried), with_commas(lowest));
}

// The rule for when failing and passing sizes alternate.
std::string pattern_rule(const std::string& name, Index extent, const std::vector<Index>& failing,
                         const std::vector<Index>& passing) {
  const std::string here = fmt::format("{} = {}", name, with_commas(extent));
  Index modulus = 0;
  for (const Index size : failing) modulus = std::gcd(modulus, size - extent);
  const Index tile = modulus & -modulus;
  const auto has_residue = [&](Index size) { return size > extent && (size - extent) % modulus == 0; };
  if (failing.size() > 1 && modulus > 1 && failing.front() > extent &&
      std::ranges::none_of(passing, has_residue))
    return fmt::format("from {}, where {} mod {} = {}", here, name, with_commas(modulus), extent % modulus);
  std::string rule = fmt::format("at {} and some other {}", here, name);
  if (failing.size() > 1 && tile > 1 && extent % tile != 0)
    return rule + fmt::format(", all with {} mod {} = {}", name, tile, extent % tile);
  for (Index multiple = 2; multiple <= kLargestExplainedTile; multiple *= 2) {
    const auto divides = [&](Index size) { return size % multiple == 0; };
    if (std::ssize(failing) >= kFewestMultiples && !divides(extent) &&
        std::ranges::none_of(failing, divides) && std::ranges::count_if(passing, divides) >= kFewestMultiples)
      return rule + fmt::format(", none a multiple of {}", multiple);
  }
  return rule;
}

}  // namespace

std::vector<Index> sizes_that(const SizeAnswers& answers, Answer answer) {
  std::vector<Index> sizes;
  for (const auto& [size, each] : answers) {
    if (each == answer) sizes.push_back(size);
  }
  return sizes;
}

std::string size_rule(const std::string& name, Index extent, const AllowedSizes& allowed,
                      const SizeAnswers& answers) {
  const std::vector<Index> failing = sizes_that(answers, Answer::fails);
  const std::vector<Index> passing = sizes_that(answers, Answer::passes);
  const std::string here = fmt::format("{} = {}", name, with_commas(extent));
  if (failing.empty()) return passing.empty() ? "" : "only at " + here + " of the sizes tried";

  const bool is_threshold = std::ranges::all_of(
      answers, [&](const auto& each) { return (each.first > extent) == (each.second == Answer::fails); });
  if (is_threshold && answers.begin()->first < extent) return threshold_rule(name, extent, allowed, answers);
  if (failing.front() < extent && (passing.empty() || passing.back() < failing.front()))
    return threshold_rule(name, failing.front(), allowed, answers);
  if (passing.empty()) return "";

  const auto first_above = std::ranges::upper_bound(passing, extent);
  if (failing.front() > extent && first_above != passing.end() && failing.back() < *first_above) {
    return fmt::format("from {} to {}, but not at {}", here, with_commas(failing.back()),
                       with_commas(*first_above));
  }
  if (extent <= 1) return fmt::format("not with {} = {}", name, with_commas(passing.front()));
  return pattern_rule(name, extent, failing, passing);
}

}  // namespace ulpfuzz
