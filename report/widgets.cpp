#include "report/widgets.hpp"

#include <algorithm>
#include <cmath>

#include "core/quantity.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kRowsShownAtFirst = 40;  // report.css has it too

std::string_view column_class(const Column& column) {
  constexpr std::string_view kClasses[] = {"", "prose", "name", "number", "figure"};
  return kClasses[column.holds];
}

Html class_attribute(std::string_view first, std::string_view second) {
  if (first.empty() && second.empty()) return {};
  return html(R"( class="{}{}{}")", first, first.empty() || second.empty() ? "" : " ", second);
}

// End tags are left out where HTML allows, since a table may have 100,000 cells.
Html cell_html(const Cell& cell, const Column& column) {
  Html order;
  if (cell.order && !std::isnan(*cell.order))
    order = html(R"( data-v="{:.9g}")", std::clamp(*cell.order, -1e308, 1e308));
  return html("<td{}{}>{}", class_attribute(column_class(column), tone_class(cell.tone)), order,
              cell.figure.empty() ? html("{}", cell.text) : cell.figure);
}

}  // namespace

std::string_view tone_class(Tone tone) {
  constexpr std::string_view kClasses[] = {"", "muted", "good", "warning", "bad"};
  return kClasses[static_cast<std::size_t>(tone)];
}

Html table_html(Table table) {
  if (table.rows.empty()) return {};
  table.drop_empty_columns();
  Html heading;
  if (!table.title.empty()) heading += html("<h3>{}</h3>", table.title);
  if (!table.note.empty()) heading += html(R"(<p class="note">{}</p>)", table.note);
  Html head;
  for (const Column& column : table.columns)
    head += html("<th{}>{}", class_attribute(column_class(column), ""), column.title);
  Html body;
  for (const std::vector<Cell>& row : table.rows) {
    body += html("\n<tr>");
    for (std::size_t i = 0; i < row.size(); ++i) body += cell_html(row[i], table.columns[i]);
  }
  // Opening this element reveals the rest of a long table through CSS alone, so it works without scripts.
  const Html more = std::ssize(table.rows) > kRowsShownAtFirst
                        ? html(R"(<details class="more"><summary>All {}</summary></details>)",
                               counted(std::ssize(table.rows), "row"))
                        : Html{};
  return html(
      R"({}<div class="table">{}<div class="scroll" tabindex="0"><table><thead><tr>{}<tbody>{}</table></div></div>)",
      heading, more, head, body);
}

Html sentences_html(const std::vector<Sentence>& sentences) {
  Html all;
  for (const auto& [text, tone] : sentences)
    all += html("<p{}>{}</p>", class_attribute(tone_class(tone), ""), text);
  return all;
}

Html facts_html(const bench::Facts& facts) {
  Html list;
  for (const auto& [name, value] : facts) list += html("<dt>{}</dt><dd>{}</dd>", name, value);
  return facts.empty() ? Html{} : html("<dl>{}</dl>", list);
}

Html badge(std::string_view text, Tone tone) {
  return html("<span{}>{}</span> ", class_attribute("badge", tone_class(tone)), text);
}

Html code_block(std::string_view text, std::string_view file_name) {
  return html(R"(<div class="code"{}><pre tabindex="0">{}</pre></div>)",
              file_name.empty() ? Html{} : html(R"( data-file="{}")", file_name), text);
}

Html fold(const Html& title, const Html& body, bool is_open) {
  if (body.empty()) return {};
  return html(R"(<details class="fold"{}><summary>{}</summary>{}</details>)", is_open ? " open" : "", title,
              body);
}

}  // namespace ulpfuzz
