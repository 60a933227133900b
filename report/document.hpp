// Sentences and tables, which are made once and shown in a terminal, in Markdown or in HTML.
#pragma once

#include <optional>
#include <vector>

#include "core/portable.hpp"
#include "report/markup.hpp"

namespace ulpfuzz {

enum class Tone { plain, muted, good, warning, bad };

struct Cell {
  std::string text;
  std::optional<double> order;  // what it sorts by, if not by its text
  Tone tone = Tone::plain;
  Html figure;  // in HTML, this takes the place of the text

  Cell toned(Tone other) const { return {text, order, other, figure}; }
};

struct Column {
  enum Holds { words, prose, names, numbers, figures };

  std::string title;
  Holds holds = numbers;
};

// A cell, with the column that it belongs in.
struct Field {
  std::string title;
  Cell cell;
  Column::Holds holds = Column::numbers;
};

using Fields = std::vector<Field>;

// A table with no rows is not shown, and nor is a column with no text.
struct Table {
  std::string title;
  std::string note;
  std::vector<Column> columns;
  std::vector<std::vector<Cell>> rows;

  // The fields make the columns. A row may leave some out, but gives the rest in the same order as other
  // rows.
  void add_row(const Fields& fields);
  void drop_empty_columns();
};

struct Sentence {
  std::string text;
  Tone tone = Tone::plain;
};

struct Document {
  std::vector<Sentence> summary;
  std::vector<Table> tables;
};

// Numbers have three significant digits.
std::string number_text(double value);
std::string seconds_text(double seconds);
std::string percent_text(double share);

Cell count_cell(Index count);
Cell number_cell(double value);
Cell seconds_cell(double seconds);
Cell percent_cell(double share);

// "A", "B", ... "Z", "A2", ...
std::string input_label(std::size_t number);

}  // namespace ulpfuzz
