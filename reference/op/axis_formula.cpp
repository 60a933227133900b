#include "reference/op/axis_formula.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/case_json.hpp"
#include "core/names.hpp"

namespace ulpfuzz {

bool is_plain_name(std::string_view text) {
  return !text.empty() && text.front() >= 'a' && text.front() <= 'z' &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string_view::npos;
}

AxisFormula::AxisFormula(std::string_view text) {
  char operation = '+';
  for (std::size_t start = 0;;) {
    const std::size_t end = text.find_first_of("+-*/", start);
    const std::string_view word = trimmed(text.substr(start, end - start));
    Factor& factor = factors_.emplace_back(Factor{operation});
    if (is_plain_name(word)) {
      factor.dim = word;
    } else if (const auto [rest, error] = std::from_chars(word.begin(), word.end(), factor.number);
               error != std::errc() || rest != word.end() || factor.number > kLargestDim) {
      throw InputError(fmt::format(
          "the axis {} must be made of dims in lower case, whole numbers and + - * /, such as 2*cols",
          quoted_text(trimmed(text))));
    }
    text_ += word;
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
    const auto value = static_cast<double>(factor.dim.empty() ? factor.number : extent_of(factor.dim));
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

}  // namespace ulpfuzz
