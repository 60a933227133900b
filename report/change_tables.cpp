#include "report/change_tables.hpp"

#include <fmt/format.h>

#include "core/quantity.hpp"

namespace ulpfuzz {
namespace {

using bench::RowChange;
using bench::Speed;

Cell speed_cell(const bench::SpeedChange& speed) {
  const std::string factor = number_text(std::max(speed.ratio, 1 / speed.ratio));
  const std::string change = factor + (speed.ratio >= 1 ? "× faster" : "× slower");
  switch (speed.verdict) {
    case Speed::faster: return {change, speed.ratio, Tone::good};
    case Speed::slower: return {change, speed.ratio, Tone::bad};
    case Speed::throttled:
    case Speed::too_few_repetitions: return {change + "?", speed.ratio, Tone::muted};
    default: return {"within noise", 1, Tone::muted};
  }
}

// "0.5 → 12", or the one figure if it is the same.
Cell error_cell(const RowChange& change, double bench::ErrorFigures::* figure) {
  if (!change.error_growth) return {};
  const double before = *change.before->errors.*figure;
  const double after = *change.after->errors.*figure;
  if (number_text(before) == number_text(after)) return number_cell(after).toned(Tone::muted);
  return {number_text(before) + " → " + number_text(after), after};
}

Cell time_cell(const bench::Row& row) {
  return row.can_be_ranked() ? seconds_cell(row.timing->seconds) : Cell{};
}

Cell sameness_cell(std::string_view text, bool is_change) {
  return {.text = std::string(text), .tone = is_change ? Tone::warning : Tone::muted};
}

Cell remarks_cell(const RowChange& change) {
  const auto& [before, after] = std::tie(*change.before, *change.after);
  std::vector<std::string> remarks;
  if (before.status != after.status) {
    remarks.push_back(fmt::format("{} → {}", name_of(before.status), name_of(after.status)));
  } else if (after.status != bench::RowStatus::ok) {
    remarks.push_back(fmt::format("{} in both", name_of(after.status)));
  }
  if (change.inputs_differ) remarks.emplace_back("the inputs differ");
  if (change.setup_differs) remarks.emplace_back("other layouts or defaults");
  if (change.bits == bench::Bits::differ && !after.repeatable) remarks.emplace_back("no longer repeats");
  if (change.speed && (before.timing->throttled || after.timing->throttled))
    remarks.emplace_back("throttled");
  return {.text = fmt::format("{}", fmt::join(remarks, "; ")),
          .tone = bench::is_defect(after) ? Tone::bad : Tone::warning};
}

Table shared_rows_table(const Source& first, const Changes& changes, bool only_changed) {
  const std::string& label = changes.source->label;
  Table table{
      .title = fmt::format("{} against {}{}", label, first.label, only_changed ? ": what changed" : ""),
      .columns = {{"row", Column::names},
                  {"time " + first.label},
                  {"time " + label},
                  {"speed"},
                  {"max ULP"},
                  {"p99 ULP"},
                  {"mean ULP"},
                  {"bits", Column::words},
                  {"kernels", Column::words},
                  {"remarks", Column::words}}};
  for (const RowChange& change : changes.rows) {
    if (!change.in_both() || (only_changed && !change.is_change())) continue;
    table.rows.push_back(
        {{change.row().name},
         time_cell(*change.before),
         time_cell(*change.after),
         change.speed ? speed_cell(*change.speed) : Cell{},
         error_cell(change, &bench::ErrorFigures::max_ulp),
         first.kind == SourceKind::sweep ? Cell{} : error_cell(change, &bench::ErrorFigures::p99_ulp),
         error_cell(change, &bench::ErrorFigures::mean_ulp),
         change.bits == bench::Bits::unknown
             ? Cell{}
             : sameness_cell(name_of(change.bits), change.bits == bench::Bits::differ),
         change.same_kernels ? sameness_cell(*change.same_kernels ? "same" : "other", !*change.same_kernels)
                             : Cell{},
         remarks_cell(change)});
    if (change.speed &&
        (change.speed->verdict == Speed::too_few_repetitions || change.speed->verdict == Speed::throttled))
      table.note = "A ratio with a question mark may come from throttling, or from too few repetitions.";
  }
  table.drop_empty_columns();
  return table;
}

Table kernels_table(const Source& first, const Changes& changes) {
  Table table{.title = fmt::format("Other kernels in {}", changes.source->label),
              .columns = {{"row", Column::names}, {"in", Column::words}, {"kernels", Column::names}}};
  for (const RowChange& change : changes.rows) {
    if (change.same_kernels != false) continue;
    for (const auto& [source, row] :
         {std::pair(&first, change.before), std::pair(changes.source, change.after)})
      table.rows.push_back(
          {{row->name}, {source->label}, {fmt::format("{}", fmt::join(row->kernels, "; "))}});
  }
  return table;
}

Table unpaired_rows_table(const Source& first, const Changes& changes) {
  Table table{
      .title = fmt::format("Rows in only one of {} and {}", first.label, changes.source->label),
      .columns = {{"row", Column::names}, {"only in", Column::words}, {"status", Column::words}, {"time"}}};
  for (const RowChange& change : changes.rows) {
    if (change.in_both()) continue;
    table.rows.push_back({{change.row().name},
                          {change.before != nullptr ? first.label : changes.source->label},
                          status_cell(change.row()),
                          time_cell(change.row())});
  }
  table.drop_empty_columns();
  return table;
}

// Adds ", 3 slower", unless the count is 0.
void mention(std::string& text, Index count, std::string_view what) {
  if (count > 0) text += fmt::format(", {} {}", with_commas(count), what);
}

Sentence rows_sentence(const Source& first, const Changes& changes) {
  const auto count = [&](auto test) { return std::ranges::count_if(changes.rows, test); };
  const auto with_speed = [&](Speed speed) {
    return count([&](const RowChange& change) { return change.speed && change.speed->verdict == speed; });
  };
  const auto with_bits = [&](bench::Bits bits) {
    return std::ranges::count(changes.rows, bits, &RowChange::bits);
  };
  std::string text = fmt::format("{} against {}: {} in both", changes.source->label, first.label,
                                 counted(count(&RowChange::in_both), "row"));
  mention(text, with_speed(Speed::faster), "faster");
  mention(text, with_speed(Speed::slower), "slower");
  mention(text, with_speed(Speed::within_noise), "within noise");
  mention(text, with_speed(Speed::throttled), "too throttled to tell");
  mention(text, with_speed(Speed::too_few_repetitions), "with too few repetitions to tell");
  mention(text, with_bits(bench::Bits::same), "with the same bits");
  mention(text, with_bits(bench::Bits::differ), "with other bits");
  mention(text, count([](const RowChange& change) { return change.same_kernels == false; }),
          "on other kernels");
  mention(text, count(&RowChange::inputs_differ), "with other inputs");
  mention(text, count([](const RowChange& change) { return change.after == nullptr; }),
          "only in " + first.label);
  mention(text, count([](const RowChange& change) { return change.before == nullptr; }),
          "only in " + changes.source->label);
  return {text + "."};
}

Table bugs_table(const Source& first, const Changes& changes, bool only_changed) {
  const std::string& label = changes.source->label;
  Table table{.title = fmt::format("Findings of {} against {}", label, first.label),
              .columns = {{"change", Column::words},
                          {"target", Column::names},
                          {"kind", Column::words},
                          {"severity", Column::words},
                          {"hits " + first.label},
                          {"hits " + label},
                          {"why", Column::words},
                          {"file", Column::names}}};
  for (const BugChange& change : changes.bugs) {
    const std::string_view status = change.status();
    if (only_changed && status == "shared" && !change.fails) continue;
    const Finding& finding = change.bug().finding();
    const auto hits = [&](const Bug* bug) -> Cell {
      if (bug != nullptr) return bug->hits > 0 ? count_cell(bug->hits) : Cell{};
      if (!change.cases_without) return {};
      if (change.cases_without == 0) return {.text = "not searched", .tone = Tone::muted};
      return {"0 in " + counted(*change.cases_without, "case"), 0, Tone::muted};
    };
    table.rows.push_back(
        {{.text = std::string(status),
          .tone = change.fails                           ? Tone::bad
                  : status == "new" || status == "worse" ? Tone::warning
                  : status == "gone"                     ? Tone::good
                                                         : Tone::muted},
         {finding.test_case.target},
         {fmt::format("{} ({})", name_of(finding.violation.kind), finding.violation.symptom)},
         {std::string(name_of(finding.violation.severity))},
         hits(change.before),
         hits(change.after),
         {change.worsening},
         {finding.path.string()}});
    if (status == "gone")
      table.note =
          "Gone means not found again. To learn whether it is fixed, give its file to ulpfuzz replay.";
  }
  table.drop_empty_columns();
  return table;
}

Sentence bugs_sentence(const Source& first, const Changes& changes) {
  const auto count = [&](std::string_view status) {
    return std::ranges::count(changes.bugs, status, &BugChange::status);
  };
  std::string text = fmt::format("{} against {}: {}, {} gone, {} shared", changes.source->label, first.label,
                                 counted(count("new"), "new finding"), count("gone"), count("shared"));
  mention(text, count("worse"), "much worse");
  mention(text, count("not searched"), "in targets that it did not search");
  return {text + "."};
}

Table facts_table(const Comparison& comparison) {
  Table table{.title = "What differs in the environments", .columns = {{"fact", Column::names}}};
  for (const Source* source : comparison.sources) table.columns.push_back({source->label, Column::names});
  for (const auto& [name, values] : comparison.differing_facts) {
    std::vector<Cell>& row = table.rows.emplace_back(1, Cell{name});
    for (const std::string& value : values)
      row.push_back(value.empty() ? Cell{.text = "-", .tone = Tone::muted} : Cell{value});
  }
  return table;
}

std::string demand_text(const bench::Demand& demand) {
  std::vector<std::string> terms{"within its budget"};
  for (const auto& [name, limit] : {std::pair("max", demand.max_ulp), std::pair("p99", demand.p99_ulp),
                                    std::pair("mean", demand.mean_ulp)}) {
    if (limit) terms.push_back(fmt::format("{} ULP up to {}", name, *limit));
  }
  if (demand.deterministic) terms.emplace_back("deterministic");
  return fmt::format("The demand: {}.", fmt::join(terms, ", "));
}

const Cell kNoneMeetsIt{.text = "none", .tone = Tone::warning};

// The fastest entry of each file; with only one file, its two fastest.
std::vector<const bench::Entry*> leaders_of(const bench::CaseRanking& case_ranking, std::size_t files) {
  if (files == 1) return {case_ranking.fastest(), case_ranking.fastest({}, case_ranking.fastest())};
  std::vector<const bench::Entry*> leaders;
  for (std::size_t file = 0; file < files; ++file) leaders.push_back(case_ranking.fastest(file));
  return leaders;
}

}  // namespace

std::string target_text(const bench::Row& row) {
  return row.target + (row.options.empty() ? "" : " " + row.options);
}

Cell entry_cell(const Comparison& comparison, const bench::Entry& entry) {
  return {(comparison.sources.size() > 1 ? comparison.label_of(entry) + ": " : "") + target_text(*entry.row)};
}

Cell status_cell(const bench::Row& row) {
  if (row.status == bench::RowStatus::ok && !row.problems.empty())
    return {.text = "hazard", .tone = Tone::warning};
  return {.text = std::string(name_of(row.status)), .tone = bench::is_defect(row) ? Tone::bad : Tone::muted};
}

Table sources_table(const Sources& sources) {
  Table table{.title = "Inputs",
              .columns = {{"", Column::words},
                          {"path", Column::names},
                          {"kind", Column::words},
                          {"device", Column::names},
                          {"date", Column::words},
                          {"contents", Column::words}}};
  for (const Source* source : sources) {
    table.rows.push_back({{source->label},
                          {source->path.string() +
                           (source->more_paths > 0 ? fmt::format(", and {} more", source->more_paths) : "")},
                          {source->kind_text()},
                          {source->device()},
                          {source->date},
                          {source->contents()}});
  }
  table.drop_empty_columns();
  return table;
}

Document describe_changes(const Comparison& comparison, bool only_changed) {
  Document document{.tables = {facts_table(comparison)}};
  const Source& first = *comparison.sources.front();
  for (const Changes& changes : comparison.changes) {
    if (first.kind == SourceKind::findings) {
      document.summary.push_back(bugs_sentence(first, changes));
      for (const auto& [text, fails] : changes.caveats)
        document.summary.push_back({text, fails ? Tone::bad : Tone::warning});
      document.tables.push_back(bugs_table(first, changes, only_changed));
      continue;
    }
    document.summary.push_back(rows_sentence(first, changes));
    const double floor = noise_floor_between(first.rows, changes.source->rows, comparison.gate);
    if (floor > noise_floor_between({}, {}, comparison.gate)) {
      document.summary.push_back(
          {fmt::format("The times were unsteady, so a change under {} counts as noise.",
                       percent_text(floor - 1)),
           Tone::warning});
    }
    document.tables.insert(document.tables.end(),
                           {shared_rows_table(first, changes, only_changed), kernels_table(first, changes),
                            unpaired_rows_table(first, changes)});
  }
  if (!comparison.changes.empty() && comparison.differing_facts.empty())
    document.summary.push_back({"The environments are the same.", Tone::muted});
  return document;
}

Table failures_table(const Comparison& comparison) {
  Table table{.title = "What fails",
              .columns = {{"in", Column::words}, {"row", Column::names}, {"why", Column::prose}}};
  for (const Changes& changes : comparison.changes) {
    for (const RowChange& change : changes.rows) {
      for (const std::string& failure : change.failures)
        table.rows.push_back({{changes.source->label}, {change.row().name}, {failure}});
    }
  }
  return table;
}

Table unranked_table(const Comparison& comparison) {
  Table table{.title = "Defects, whose targets are not ranked",
              .columns = {{"in", Column::words}, {"row", Column::names}, {"why", Column::prose}}};
  for (const Source* source : comparison.sources) {
    for (const bench::Row& row : source->rows) {
      if (source->kind == SourceKind::benchmark && bench::is_defect(row))
        table.rows.push_back({{source->label}, {row.name}, {row.reason}});
    }
  }
  return table;
}

Table fastest_by_op(const Comparison& comparison) {
  Table table{.title = "The fastest for each op",
              .note = demand_text(comparison.demand) +
                      " Times are compared by their geometric mean over shared cases.",
              .columns = {{"op", Column::names},
                          {"dtype", Column::names},
                          {"fastest", Column::names},
                          {"cases run"},
                          {"won"},
                          {"next", Column::names},
                          {"its time"}}};
  for (const bench::OpRanking& ranking : comparison.rankings) {
    std::vector<Cell>& row =
        table.rows.emplace_back(std::vector<Cell>{{ranking.op}, {ranking.dtype}, kNoneMeetsIt});
    row.resize(table.columns.size());
    if (ranking.contenders.empty()) continue;
    const bench::Contender& best = ranking.contenders.front();
    row[2] = entry_cell(comparison, best.entry);
    row[3] = {fmt::format("{} of {}", best.cases, ranking.cases.size()), static_cast<double>(best.cases)};
    row[4] = count_cell(best.wins);
    // The same target in another file is no alternative to it.
    const auto other = std::ranges::find_if(ranking.contenders, [&](const bench::Contender& contender) {
      return target_text(*contender.entry.row) != target_text(*best.entry.row);
    });
    if (other == ranking.contenders.end()) continue;
    const bench::Contender& next = *other;
    const std::optional<double> ratio = next.time_over(best);
    row[5] = entry_cell(comparison, next.entry);
    row[6] = ratio ? Cell{number_text(*ratio) + (next.cases < best.cases ? "×, on fewer cases" : "×"), ratio}
                   : Cell{.text = "no case in common", .tone = Tone::warning};
  }
  table.drop_empty_columns();
  return table;
}

Table fastest_by_case(const Comparison& comparison) {
  const std::size_t files = comparison.sources.size();
  Table table{.title = "The fastest for each case",
              .note = demand_text(comparison.demand),
              .columns = {{"op", Column::names}, {"shape", Column::names}, {"dtype", Column::names}}};
  for (std::size_t i = 0; i < std::max<std::size_t>(files, 2); ++i) {
    const std::string title = files > 1 ? "in " + comparison.sources[i]->label : i == 0 ? "fastest" : "next";
    table.columns.insert(table.columns.end(), {{title, Column::names}, {"time"}, {"speed"}});
  }
  for (const bench::OpRanking& ranking : comparison.rankings) {
    for (const bench::CaseRanking& case_ranking : ranking.cases) {
      std::vector<Cell>& row = table.rows.emplace_back(
          std::vector<Cell>{{ranking.op}, {case_ranking.example().shape}, {ranking.dtype}});
      const std::vector<const bench::Entry*> leaders = leaders_of(case_ranking, files);
      for (std::size_t i = 0; i < leaders.size(); ++i) {
        if (leaders[i] == nullptr) {
          row.insert(row.end(), {i < files ? kNoneMeetsIt : Cell{}, {}, {}});
          continue;
        }
        const bench::Row& leader = *leaders[i]->row;
        row.insert(row.end(), {{target_text(leader)}, time_cell(leader), {}});
        if (i == 0 || leaders[0] == nullptr) continue;
        row.back() =
            speed_cell(speed_change(*leaders[0]->row->timing, *leader.timing, comparison.gate.noise_floor));
        if (files == 1 && row.back().tone == Tone::bad) row.back().tone = Tone::plain;
      }
    }
  }
  table.drop_empty_columns();
  return table;
}

}  // namespace ulpfuzz
