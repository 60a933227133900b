#include "report/document.hpp"

#include <algorithm>
#include <cmath>

#include "core/quantity.hpp"

namespace ulpfuzz {

void Table::add_row(const Fields& fields) {
  rows.emplace_back(columns.size());
  Index place = 0;
  for (const auto& [name, cell, holds] : fields) {
    const auto known = std::ranges::find(columns.begin() + place, columns.end(), name, &Column::title);
    if (known != columns.end()) {
      place = known - columns.begin();
    } else {
      columns.insert(columns.begin() + place, {name, holds});
      for (std::vector<Cell>& row : rows) row.emplace(row.begin() + place);
    }
    rows.back()[place++] = cell;
  }
}

void Table::drop_empty_columns() {
  for (std::size_t column = columns.size(); column-- > 0;) {
    const auto is_empty = [&](const std::vector<Cell>& row) { return row[column].text.empty(); };
    if (!std::ranges::all_of(rows, is_empty)) continue;
    columns.erase(columns.begin() + static_cast<Index>(column));
    for (std::vector<Cell>& row : rows) row.erase(row.begin() + static_cast<Index>(column));
  }
}

std::string number_text(double value) {
  const double size = std::fabs(value);
  return size >= 999.5 && size < 1e9 ? with_commas(std::llround(value)) : fmt::format("{:.3g}", value);
}

std::string seconds_text(double seconds) {
  double scaled = seconds * 1e9;
  for (const char* unit : {"ns", "µs", "ms"}) {
    if (scaled < 999.5) return fmt::format("{:.3g} {}", scaled, unit);
    scaled /= 1000;
  }
  return number_text(seconds) + " s";
}

std::string percent_text(double share) {
  return share > 0 && share < 0.001 ? "<0.1%"
         : share < 0.0995           ? fmt::format("{:.2g}%", 100 * share)
                                    : number_text(std::round(100 * share)) + "%";
}

Cell count_cell(Index count) { return {with_commas(count), static_cast<double>(count)}; }
Cell number_cell(double value) { return {number_text(value), value}; }
Cell seconds_cell(double seconds) { return {seconds_text(seconds), seconds}; }
Cell percent_cell(double share) { return {percent_text(share), share}; }

std::string input_label(std::size_t number) {
  constexpr std::size_t kLetters = 26;
  return static_cast<char>('A' + number % kLetters) +
         (number < kLetters ? "" : std::to_string(number / kLetters + 1));
}

}  // namespace ulpfuzz
