#include "reference/op/axis_formula.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/case_json.hpp"
#include "core/names.hpp"

namespace ulpfuzz {

namespace {

constexpr Index kMostBrackets = 64;

// The next sign that is not inside brackets.
std::size_t next_operation(std::string_view text, std::size_t start) {
  int depth = 0;
  for (std::size_t at = start; at < text.size(); ++at) {
    depth += static_cast<int>(text[at] == '(') - static_cast<int>(text[at] == ')');
    if (depth == 0 && std::string_view("+-*/").find(text[at]) != std::string_view::npos) return at;
  }
  return std::string_view::npos;
}

}  // namespace

bool is_plain_name(std::string_view text) {
  return !text.empty() && text.front() >= 'a' && text.front() <= 'z' &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string_view::npos;
}

// NOLINTBEGIN(misc-no-recursion): as deep as the brackets, which are few
AxisFormula::AxisFormula(std::string_view text) {
  if (std::ranges::count(text, '(') > kMostBrackets) throw InputError("an axis has too many brackets");
  char operation = '+';
  for (std::size_t start = 0;;) {
    const std::size_t end = next_operation(text, start);
    const std::string_view word = trimmed(text.substr(start, end - start));
    Factor& factor = factors_.emplace_back(Factor{operation});
    if (is_plain_name(word)) {
      factor.dim = word;
    } else if (word.starts_with('(') && word.ends_with(')')) {
      factor.bracketed = std::make_shared<const AxisFormula>(word.substr(1, word.size() - 2));
    } else if (const auto [rest, error] = std::from_chars(word.begin(), word.end(), factor.number);
               error != std::errc() || rest != word.end() || factor.number > kLargestDim) {
      throw InputError(fmt::format(
          "the axis {} must be made of dims in lower case, whole numbers and + - * /, such as 2*cols",
          quoted_text(trimmed(text))));
    }
    text_ += factor.bracketed ? "(" + factor.bracketed->text() + ")" : std::string(word);
    if (end == std::string_view::npos) return;
    operation = text[end];
    text_ += operation;
    start = end + 1;
  }
}

std::vector<std::string> AxisFormula::dims() const {
  std::vector<std::string> names;
  for (const Factor& factor : factors_) {
    if (!factor.dim.empty()) names.push_back(factor.dim);
    if (factor.bracketed) std::ranges::copy(factor.bracketed->dims(), std::back_inserter(names));
  }
  return names;
}

// Doubles are exact up to any length that a case may have.
Index AxisFormula::length(const std::function<Index(std::string_view dim)>& extent_of) const {
  constexpr double kBeyondAnyCase = 0x1p57;
  double sum = 0;
  double product = 0;
  double sign = 1;
  for (const Factor& factor : factors_) {
    const auto value = static_cast<double>(factor.bracketed     ? factor.bracketed->length(extent_of)
                                           : factor.dim.empty() ? factor.number
                                                                : extent_of(factor.dim));
    if (factor.operation == '*') {
      product = std::min(product * value, kBeyondAnyCase);
    } else if (factor.operation == '/') {
      product = value > 0 ? std::floor(product / value) : 0;
    } else {
      sum += sign * product;
      sign = factor.operation == '-' ? -1 : 1;
      product = value;
    }
  }
  return static_cast<Index>(std::clamp(sum + sign * product, -kBeyondAnyCase, kBeyondAnyCase));
}
// NOLINTEND(misc-no-recursion)

}  // namespace ulpfuzz
