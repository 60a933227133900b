#include "findings/known/condition.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <cmath>

#include "core/names.hpp"
#include "core/quantity.hpp"

namespace ulpfuzz {
namespace {

NumberRange parse_bounds(std::string_view text, bool of_counts) {
  text = trimmed(text);
  const auto number = [&](std::string_view part) {
    const double value =
        of_counts ? static_cast<double>(parse_count(trimmed(part))) : parse_real(trimmed(part));
    if (std::isnan(value)) throw InputError("nan is in no range");
    return value;
  };
  NumberRange range;
  if (text.starts_with("!=")) return {number(text.substr(2)), number(text.substr(2)), true};
  if (text.starts_with(">=")) return {.low = number(text.substr(2))};
  if (text.starts_with("<=")) return {.high = number(text.substr(2))};
  if (text.starts_with('>')) return {.low = std::nextafter(number(text.substr(1)), range.high)};
  if (text.starts_with('<')) return {.high = std::nextafter(number(text.substr(1)), range.low)};
  const std::size_t dots = text.find("..");
  if (dots == std::string_view::npos || text == "..") return {number(text), number(text)};
  if (dots > 0) range.low = number(text.substr(0, dots));
  if (dots + 2 < text.size()) range.high = number(text.substr(dots + 2));
  if (range.low > range.high) throw InputError(fmt::format("the range {} is empty", quoted_text(text)));
  return range;
}

}  // namespace

bool NumberRange::holds(double value) const {
  if (tile > 0 && std::fmod(value, static_cast<double>(tile)) == 0) return false;
  return (value >= low && value <= high) != inverted;
}

NumberRange parse_range(std::string_view text, bool of_counts) {
  const std::size_t phrase = of_counts ? text.find(kNotAMultipleOf) : std::string_view::npos;
  if (phrase == std::string_view::npos) return parse_bounds(text, of_counts);
  constexpr std::string_view kAnd = " and";
  std::string_view bounds = trimmed(text.substr(0, phrase));
  if (bounds.ends_with(kAnd)) bounds.remove_suffix(kAnd.size());
  NumberRange range = bounds.empty() ? NumberRange() : parse_bounds(bounds, true);
  range.tile = parse_count(trimmed(text.substr(phrase + kNotAMultipleOf.size())));
  if (range.tile < 2) throw InputError(fmt::format("the range {} is empty", quoted_text(text)));
  return range;
}

bool fits_any(const std::vector<std::string>& globs, const std::string& text) {
  return globs.empty() || std::ranges::any_of(globs, [&](const std::string& glob) {
           return fnmatch(glob.c_str(), text.c_str(), FNM_CASEFOLD) == 0;
         });
}

bool Condition::holds(const CaseFacts& facts) const {
  if (!ranges.empty()) {
    const auto number = facts.numbers.find(name);
    // As with a ceiling on the error, a finding that has no worst element cannot be held to one.
    if (number == facts.numbers.end()) return name.starts_with("worst.");
    return std::ranges::any_of(ranges, [&](const NumberRange& range) { return range.holds(number->second); });
  }
  const auto words = facts.words.find(name);
  return words != facts.words.end() &&
         std::ranges::any_of(words->second, [&](const std::string& word) { return fits_any(typed, word); });
}

std::string Condition::describe_miss(const CaseFacts& facts) const {
  if (const auto number = facts.numbers.find(name); number != facts.numbers.end())
    return fmt::format("{} is {}", name, number->second);
  const auto words = facts.words.find(name);
  if (words == facts.words.end() || words->second.empty()) return fmt::format("no {} is recorded", name);
  return fmt::format("{} is {}", name, quoted_text(fmt::format("{}", fmt::join(words->second, ", "))));
}

}  // namespace ulpfuzz
