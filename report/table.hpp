// Columns that fit what is in them.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <vector>

namespace ulpfuzz {

using Row = std::vector<std::string>;

// In characters of UTF-8, and not in bytes.
inline std::size_t width_of(std::string_view text) {
  return static_cast<std::size_t>(
      std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; }));
}

// `is_text(column)` aligns a column to the left. The others hold numbers, and go to the right.
template <class IsText>
std::string aligned_table(const std::vector<Row>& rows, IsText is_text) {
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - width_of(row[i]), ' ');
      line += (is_text(i) ? row[i] + padding : padding + row[i]) + "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

// The first `text_columns` are aligned to the left, and the rest to the right.
inline void print_table(const std::vector<Row>& rows, std::size_t text_columns = 1) {
  fmt::print("{}", aligned_table(rows, [&](std::size_t column) { return column < text_columns; }));
}

}  // namespace ulpfuzz
