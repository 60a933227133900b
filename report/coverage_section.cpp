#include <fmt/format.h>

#include <ranges>

#include "core/names.hpp"
#include "core/quantity.hpp"
#include "findings/summary/size_classes.hpp"
#include "report/sections.hpp"
#include "report/summary_text.hpp"
#include "report/widgets.hpp"

namespace ulpfuzz {
namespace {

// The size classes to show: all that this version knows, even if never reached, and then any others in the
// summary. Empty if the summary has no coverage.
std::vector<std::string> sizes_in(const Summary& summary) {
  std::set<std::string> seen;
  for (const auto& [name, target] : summary.targets) {
    for (const auto& [size, count] : target.coverage.sizes) seen.insert(size);
  }
  if (seen.empty()) return {};
  std::vector<std::string> sizes(kSizeClassNames.begin(), kSizeClassNames.end());
  for (const std::string& size : sizes) seen.erase(size);
  sizes.insert(sizes.end(), seen.begin(), seen.end());
  return sizes;
}

// Shaded by its number of digits, so that gaps stand out.
Cell heat_cell(Index count) {
  Cell cell = count_cell(count);
  cell.figure = html(R"(<span class="heat h{}">{}</span>)",
                     count == 0 ? 0 : std::min<std::size_t>(std::to_string(count).size(), 5), cell.text);
  return cell;
}

Cell counts_cell(const Coverage::Counts& counts) {
  std::vector<std::string> tips;
  for (const auto& [name, count] : counts) tips.push_back(name + ": " + with_commas(count));
  const std::string text = fmt::format("{}", fmt::join(std::views::keys(counts), ", "));
  return {.text = text,
          .figure = html(R"(<span title="{}">{}</span>)", fmt::format("{}", fmt::join(tips, "\n")), text)};
}

Cell share_cell(const Coverage::Share& share) {
  return share.of > 0 ? percent_cell(static_cast<double>(share.met) / static_cast<double>(share.of)) : Cell{};
}

Table coverage_table(const Summary& summary) {
  const std::vector<std::string> sizes = sizes_in(summary);
  Table table{.note =
                  "Judged cases, by size class. An element is undecided if a zero would have passed too. "
                  "Pairs and triples are of features, such as a size, a layout and a mask, that some case "
                  "had together."};
  for (const auto& [name, target] : summary.targets) {
    const Tally& tally = target.tally;
    Fields row{{"target", {name}, Column::names},
               {"cases", count_cell(tally.cases).toned(tally.cases == 0 ? Tone::warning : Tone::plain)}};
    for (const std::string& size : sizes) {
      const auto count = target.coverage.sizes.find(size);
      row.push_back({size, heat_cell(count != target.coverage.sizes.end() ? count->second : 0)});
    }
    const double undecided = static_cast<double>(tally.accuracy.undecided) /
                             std::max(static_cast<double>(tally.accuracy.elements), 1.0);
    const Cell time = target.seconds > 0 ? Cell{describe_duration(target.seconds), target.seconds} : Cell{};
    std::string deaths = target.deaths > 0 ? with_commas(target.deaths) + " crashed or hung" : "";
    if (target.dropped) deaths += "; then left out";
    row.insert(row.end(), {{"unsupported", count_cell(tally.unsupported)},
                           {"elements", count_cell(tally.accuracy.elements)},
                           {"undecided", percent_cell(undecided)},
                           {"time", time},
                           {"pairs", share_cell(target.coverage.pairs)},
                           {"triples", share_cell(target.coverage.triples)},
                           {"dtypes", counts_cell(target.coverage.dtypes), Column::words},
                           {"layouts", counts_cell(target.coverage.layouts), Column::words},
                           {"", {.text = deaths, .tone = Tone::bad}, Column::words}});
    table.add_row(row);
  }
  return table;
}

std::vector<Sentence> campaign_sentences(const Source& source) {
  const Summary& summary = *source.campaign;
  const Tally total = summary.total();
  std::vector<Sentence> sentences{{fmt::format(
      "{} and {} were judged on {} in {}{}.", counted(total.cases, "case"),
      counted(total.accuracy.elements - total.accuracy.undecided, "element"),
      counted(std::ssize(summary.targets), "target"), describe_duration(summary.seconds),
      summary.kernels.empty() ? ""
                              : ", reaching " + counted(std::ssize(summary.kernels), "distinct kernel"))}};
  if (summary.state == RunState::running)
    sentences.push_back({"It was still running, or had been killed.", Tone::warning});
  if (summary.state == RunState::interrupted) sentences.push_back({"It was interrupted.", Tone::warning});
  if (summary.state == RunState::failed)
    sentences.push_back({"It was cut short: " + summary.failure, Tone::bad});
  const SummaryStyle style{.folder = source.runs.front().folder, .in_full = true};
  for (const std::string& line : split(describe_problems(summary, style), '\n'))
    sentences.push_back({line, Tone::warning});
  return sentences;
}

}  // namespace

Html coverage_section(const Sources& campaigns) {
  Html section;
  for (const Source* source : campaigns) {
    if (campaigns.size() > 1) section += html("<h3>{}: {}</h3>", source->label, source->path.string());
    section += sentences_html(campaign_sentences(*source));
    section += table_html(coverage_table(*source->campaign));
  }
  return section;
}

}  // namespace ulpfuzz
