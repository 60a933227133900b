#include "core/names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>

namespace ulpfuzz {
namespace {

constexpr std::size_t kLongestQuote = 200;
constexpr std::size_t kMostNamesListed = 16;

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= to.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

// Of two equally near names, the one that shares the longer beginning is the better guess.
const std::string& nearest_name(std::string_view typed, const std::vector<std::string>& valid) {
  const std::string wanted = folded(typed.substr(0, kLongestQuote));
  const auto rank = [&](const std::string& candidate) {
    const std::string name = folded(candidate);
    const auto shared = std::ranges::mismatch(wanted, name).in1 - wanted.begin();
    const bool completes = wanted.size() > 2 && name.starts_with(wanted);
    return std::pair(completes ? 1 : edit_distance(wanted, name), -shared);
  };
  return *std::ranges::min_element(valid, {}, rank);
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string folded(std::string_view text) {
  std::string result(trimmed(text));
  for (char& letter : result) {
    letter = letter == '-' ? '_' : static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return result;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    if (const std::string_view part = trimmed(text.substr(0, end)); !part.empty()) parts.emplace_back(part);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::string quoted_text(std::string_view text) {
  std::string result = "'";
  for (const char letter : text.substr(0, kLongestQuote)) {
    const auto code = static_cast<unsigned char>(letter);
    result += code < 0x20 || code == 0x7f ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return result + (text.size() > kLongestQuote ? "...'" : "'");
}

InputError unknown_name(std::string_view what, std::string_view typed,
                        const std::vector<std::string>& valid) {
  std::string message = fmt::format("unknown {} {}", what, quoted_text(typed));
  if (valid.empty()) return InputError(message + "; there are none here");
  message += fmt::format("; did you mean '{}'?", nearest_name(typed, valid));
  if (valid.size() <= kMostNamesListed) message += fmt::format(" (valid: {})", fmt::join(valid, ", "));
  return InputError(message);
}

std::size_t find_name(std::string_view what, std::string_view typed, const std::vector<std::string>& valid) {
  auto match = std::ranges::find(valid, typed);
  if (match == valid.end()) match = std::ranges::find(valid, folded(typed), folded);
  if (match == valid.end()) throw unknown_name(what, typed, valid);
  return static_cast<std::size_t>(match - valid.begin());
}

}  // namespace ulpfuzz
