#include "report/summary_text.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <ranges>

#include "core/quantity.hpp"
#include "findings/finding_title.hpp"
#include "findings/known/unconfirmed.hpp"
#include "findings/summary/size_classes.hpp"
#include "findings/summary/unchecked.hpp"
#include "report/finding_list.hpp"
#include "report/table.hpp"

namespace ulpfuzz {
namespace {

constexpr std::size_t kMostLines = 60;
constexpr std::size_t kMostLinesOfProblems = 8;
constexpr std::size_t kMostNamesInLine = 3;

// A size class with fewer cases than this is listed as thinly covered.
constexpr Index kCasesThatCoverAClass = 20;

std::string names_counted(const Coverage::Counts& counts) {
  return counts.empty() ? "-" : fmt::format("{}", fmt::join(std::views::keys(counts), " "));
}

// "all", or else the classes that fall short: "3 large, no tall". Then the giants, if there were any.
std::string sizes_reached(const Coverage& coverage) {
  const Coverage::Counts& counts = coverage.sizes;
  if (counts.empty()) return "-";
  std::vector<std::string> thin_spots;
  for (const std::string_view name : kSizeClassNames) {
    const auto found = counts.find(std::string(name));
    if (found == counts.end() || found->second < kCasesThatCoverAClass)
      thin_spots.push_back(
          fmt::format("{} {}", found == counts.end() ? "no" : with_commas(found->second), name));
  }
  const auto giants = counts.find(std::string(kGiantName));
  std::string classes = thin_spots.empty() ? "all" : fmt::format("{}", fmt::join(thin_spots, ", "));
  if (giants == counts.end()) return classes;
  // Older summaries lack the number of elements.
  const bool falls_short = coverage.most_elements > 0 && coverage.most_elements <= Index{1} << 32;
  return fmt::format("{}; {} {}{}", classes, with_commas(giants->second), kGiantName,
                     falls_short ? ", none of over 2^32 elements" : "");
}

std::string shapes_table(const std::string& heading, const std::map<std::string, TargetSummary>& targets) {
  std::vector<Row> rows{{heading, "pairs", "triples", "largest shape judged", "most of each dim"}};
  for (const auto& [name, target] : targets) {
    const Coverage& coverage = target.coverage;
    if (!coverage.largest.empty())
      rows.push_back({name, describe_share(coverage.pairs), describe_share(coverage.triples),
                      describe_dims(coverage.largest), describe_dims(coverage.longest)});
  }
  return rows.size() == 1
             ? ""
             : aligned_table(rows, [](std::size_t column) { return column == 0 || column > 2; }) + "\n";
}

std::string tally_table(const std::string& heading, const std::map<std::string, TargetSummary>& targets,
                        bool in_full) {
  std::vector<Row> rows{
      {heading, "cases", "unsupported", "undecided", "error/budget", "sizes", "dtypes", "layouts"}};
  for (const auto& [name, target] : targets) {
    const Tally& tally = target.tally;
    const Coverage::Counts& dtypes = target.coverage.dtypes;
    const Coverage::Counts& layouts = target.coverage.layouts;
    const double undecided = static_cast<double>(tally.accuracy.undecided) /
                             static_cast<double>(std::max<Index>(tally.accuracy.elements, 1));
    rows.push_back({name, with_commas(tally.cases), with_commas(tally.unsupported),
                    tally.cases > 0 ? fmt::format("{:.1f}%", 100 * undecided) : "-",
                    fmt::format("{:.3g}", tally.accuracy.budget_share), sizes_reached(target.coverage),
                    in_full ? names_counted(dtypes) : std::to_string(dtypes.size()),
                    in_full ? names_counted(layouts) : std::to_string(layouts.size())});
  }
  constexpr std::size_t kSizesColumn = 5;
  return aligned_table(rows,
                       [&](std::size_t column) {
                         return column == 0 || column == kSizesColumn || (in_full && column > kSizesColumn);
                       }) +
         "\n";
}

// By target, or else by op, or not at all, as there is room.
std::string coverage_tables(const Summary& summary, const SummaryStyle& style, std::size_t most_lines) {
  const bool in_full = style.in_full;
  const std::map<std::string, TargetSummary> ops = summary.ops();
  const std::string by_op = tally_table("op", ops, in_full);
  const std::string by_target = tally_table("target", summary.targets, in_full) +
                                (ops.size() < summary.targets.size() ? by_op : "") +
                                shapes_table("target", summary.targets);
  for (const std::string& text : {by_target, by_op + shapes_table("op", ops), by_op}) {
    if (in_full || static_cast<std::size_t>(std::ranges::count(text, '\n')) <= most_lines) return text;
  }
  return fmt::format("{} of {} were searched; {} says what each got.\n",
                     counted(std::ssize(summary.targets), "target"), counted(std::ssize(ops), "op"),
                     style.whole_text.string());
}

// Empty if compiling took too little time to matter.
std::string compiling_line(const Summary& summary) {
  const double seconds = summary.seconds_compiling();
  if (!compiling_matters(seconds, summary.seconds)) return "";
  const auto& [name, slowest] = *std::ranges::max_element(
      summary.targets, {}, [](const auto& each) { return each.second.seconds_compiling; });
  return fmt::format(
      "The search waited {} for kernels to compile{}.\n", describe_duration(seconds),
      summary.targets.size() > 1
          ? fmt::format(", {} of it for {}", describe_duration(slowest.seconds_compiling), name)
          : "");
}

// What a defect's hit showed, as a line under its group's name. Empty if no hit can be read.
std::string title_of_hit(const std::filesystem::path& folder, const std::string& group) {
  try {
    const std::optional<std::filesystem::path> hit = latest_hit(folder, group);
    return hit ? fmt::format("  {}\n", title_of(read_finding(*hit))) : "";
  } catch (const InputError&) {
    return "";
  }
}

// A short search can leave many hazards waiting, which then share one line.
std::string unconfirmed_list(const Summary& summary, const SummaryStyle& style) {
  const auto line = [&](bool is_waiting, bool fails, const std::string& what) {
    return fmt::format("Seen, but not confirmed alone{}{} (see {}): {}\n",
                       is_waiting ? " before the search ended" : "", fails ? ", which fails the run" : "",
                       (style.folder / "hits").string(), what);
  };
  std::string text;
  std::vector<std::string> milder;
  for (const std::string& what : summary.unconfirmed) {
    const bool is_waiting = std::ranges::count(summary.not_rerun, what) > 0;
    if (is_waiting && !style.in_full && !is_unconfirmed_defect(what) && !is_unconfirmed_hang(what)) {
      milder.push_back(what);
    } else {
      text += line(is_waiting, is_unconfirmed_defect(what), what);
      if (is_unconfirmed_defect(what)) text += title_of_hit(style.folder, what);
    }
  }
  return milder.empty() ? text : text + line(true, false, first_few(milder));
}

}  // namespace

std::string describe_problems(const Summary& summary, const SummaryStyle& style) {
  std::string text = unconfirmed_list(summary, style);
  if (!summary.value_limits.empty())
    text += fmt::format("The search kept to {}. Other values are not covered.\n",
                        fmt::join(summary.value_limits, ", or to "));
  for (const auto& [name, target] : summary.targets) {
    if (target.dropped)
      text += fmt::format("{} was dropped from the search for crashing or hanging.\n", name);
    for (const auto& [trigger, deaths] : target.avoided) {
      text += fmt::format("Not covered: {} crashed or hung on cases with {}, so the search avoided them.\n",
                          name, trigger);
    }
  }
  for (const Unchecked& each : unchecked_in(summary)) text += each.describe() + "\n";
  if (const std::vector<std::string> names = unreached_in(summary); !names.empty()) {
    text += fmt::format("The search ended before it had checked {}: {}.\n",
                        counted(std::ssize(names), "target"), fmt::join(names, ", "));
  }
  for (const std::string& error : summary.errors) text += fmt::format("Error: {}\n", error);
  for (const std::string& note : summary.notes) text += fmt::format("Note: {}.\n", note);
  if (const Index count = summary.total().out_of_memory; count > 0)
    text += fmt::format("{} did not fit in memory.\n", counted(count, "case"));
  if (summary.restarts > 0 && summary.seconds > 0) {
    text +=
        fmt::format("{} cost {} ({:.1f}% of the time).\n", counted(summary.restarts, "restart"),
                    describe_duration(summary.seconds_lost), 100 * summary.seconds_lost / summary.seconds);
  }
  return text + compiling_line(summary);
}

std::string describe_dims(const std::vector<Setting<Index>>& dims) {
  std::vector<std::string> parts;
  for (const auto& [name, extent] : dims) parts.push_back(name + "=" + with_commas(extent));
  return fmt::format("{}", fmt::join(parts, " "));
}

// Rounded down, so that 100% means all.
std::string describe_share(const Coverage::Share& share) {
  return share.of > 0 ? fmt::format("{}%", 100 * share.met / share.of) : "-";
}

std::string first_few(std::span<const std::string> names) {
  const std::size_t shown = std::min(names.size(), kMostNamesInLine);
  return fmt::format("{}{}", fmt::join(names.first(shown), ", "),
                     shown < names.size() ? fmt::format(" and {} more", names.size() - shown) : "");
}

std::string describe_summary(const Summary& summary, const SummaryStyle& style) {
  const std::string findings = describe_findings(summary, style);
  std::string problems = describe_problems(summary, style);
  if (!style.in_full) problems = first_lines(problems, kMostLinesOfProblems, style.whole_text);
  const auto lines = [](const std::string& text) {
    return static_cast<std::size_t>(std::ranges::count(text, '\n'));
  };
  const std::size_t room =
      kMostLines - std::min(kMostLines, lines(findings + problems) + 1 + style.lines_after);
  const std::string text = findings + coverage_tables(summary, style, room) + problems;
  const char* ending = summary.state == RunState::interrupted ? "Interrupted. "
                       : summary.state == RunState::running   ? "Unfinished. "
                                                              : "";
  // A summary of several runs has no id and no single seed.
  return text +
         fmt::format("{}{} judged in {}{}{}: {}, {}. {}\n", ending, counted(summary.total().cases, "case"),
                     describe_duration(summary.seconds),
                     summary.kernels.empty() ? "" : " on " + counted(std::ssize(summary.kernels), "kernel"),
                     summary.id.empty() ? "" : fmt::format(", seed {}", summary.seed),
                     counted(summary.count(Severity::defect), "defect"),
                     counted(summary.count(Severity::hazard), "hazard"),
                     summary.gpus.empty() ? "No GPU was used."
                                          : fmt::format("GPU: {}.", fmt::join(summary.gpus, ", ")));
}

std::string first_lines(const std::string& text, std::size_t most, const std::filesystem::path& whole_text) {
  const auto lines = static_cast<std::size_t>(std::ranges::count(text, '\n'));
  if (lines <= most) return text;
  std::size_t end = 0;
  for (std::size_t line = 1; line < most; ++line) end = text.find('\n', end) + 1;
  return fmt::format("{}{} more lines are in {}.\n", text.substr(0, end), lines - most + 1,
                     whole_text.string());
}

}  // namespace ulpfuzz
