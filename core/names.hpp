// Looking up names that a person typed, with a suggestion when there is no match.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.hpp"

namespace ulpfuzz {

std::string_view trimmed(std::string_view text);

// Trimmed, in lower case, with '-' as '_'.
std::string folded(std::string_view text);

// The trimmed, non-empty parts between separators.
std::vector<std::string> split(std::string_view text, char separator);

// A user's text, quoted, shortened and with control characters escaped, fit for a message.
std::string quoted_text(std::string_view text);

// "unknown dim 'kk'; did you mean 'k'? (valid: batch, m, n, k)"
InputError unknown_name(std::string_view what, std::string_view typed, const std::vector<std::string>& valid);

// The position of `typed` in `valid`, comparing folded names. Throws `unknown_name`.
std::size_t find_name(std::string_view what, std::string_view typed, const std::vector<std::string>& valid);

// The `name` members of a list.
template <class Items>
std::vector<std::string> names_in(const Items& entries) {
  std::vector<std::string> names;
  names.reserve(std::size(entries));
  for (const auto& entry : entries) names.emplace_back(entry.name);
  return names;
}

// A table of these names an enum; a value's first spelling is the one that is written.
template <class Enum>
struct Spelling {
  std::string_view name;
  Enum value;
};

template <class Enum, std::size_t N>
std::string_view spelling_of(const Spelling<Enum> (&table)[N], Enum value) {
  for (const auto& entry : table) {
    if (entry.value == value) return entry.name;
  }
  throw std::logic_error("an enum value has no name");
}

template <class Enum, std::size_t N>
Enum parse_spelling(const Spelling<Enum> (&table)[N], std::string_view what, std::string_view typed) {
  for (const auto& entry : table) {
    if (entry.name == typed) return entry.value;
  }
  return table[find_name(what, typed, names_in(table))].value;
}

}  // namespace ulpfuzz
