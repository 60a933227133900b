#include <fmt/format.h>

#include "core/quantity.hpp"
#include "report/change_tables.hpp"
#include "report/charts.hpp"
#include "report/sections.hpp"
#include "report/widgets.hpp"

namespace ulpfuzz {
namespace {

constexpr std::size_t kMostNumberedPoints = 12;
constexpr Index kMostChartsOpen = 8;
constexpr const char* kSparkNote =
    "A histogram runs from 0.5 ULP, doubling, to over 8,192, and its counts are on a log scale.";

Cell spark_cell(Html spark) { return {.text = spark.empty() ? "" : "chart", .figure = std::move(spark)}; }

Table legend_of(const Comparison& comparison, const bench::CaseRanking& case_ranking) {
  Table table{.columns = {{"#"},
                          {"target", Column::names},
                          {"time"},
                          {"mean ULP"},
                          {"max ULP"},
                          {"histogram", Column::figures}}};
  for (const bench::Entry& entry : case_ranking.ranked) {
    if (table.rows.size() == kMostNumberedPoints) break;
    const bench::Row& row = *entry.row;
    Cell number = count_cell(std::ssize(table.rows) + 1);
    number.figure = html(R"(<span class="dot{}">{}</span>)", entry.on_front ? " front" : "", number.text);
    table.rows.push_back(
        {number, entry_cell(comparison, entry).toned(entry.meets_demand ? Tone::plain : Tone::muted),
         seconds_cell(row.timing->seconds), number_cell(row.errors->mean_ulp),
         number_cell(row.errors->max_ulp), spark_cell(histogram_spark(row.errors->histogram))});
  }
  return table;
}

Html case_card(const Comparison& comparison, const bench::CaseRanking& case_ranking) {
  std::vector<std::string> wrong;
  for (const bench::Entry& entry : case_ranking.defective)
    wrong.push_back(entry_cell(comparison, entry).text);
  const bench::Row& row = case_ranking.example();
  return html(R"(<div class="card"><h4>{} <span class="muted">{}</span></h4>{}{}{}</div>)", row.shape,
              row.dims == row.shape ? "" : row.dims, pareto_chart(case_ranking, kMostNumberedPoints),
              table_html(legend_of(comparison, case_ranking)),
              wrong.empty()
                  ? Html{}
                  : html(R"(<p class="note bad">Wrong on this case or another, and so not ranked: {}</p>)",
                         fmt::format("{}", fmt::join(wrong, ", "))));
}

Html pareto_html(const Comparison& comparison) {
  Html folds;
  Index open = 0;
  for (const bench::OpRanking& ranking : comparison.rankings) {
    Html cards;
    Index count = 0;
    for (const bench::CaseRanking& case_ranking : ranking.cases) {
      if (case_ranking.ranked.size() < 2) continue;
      cards += case_card(comparison, case_ranking);
      ++count;
    }
    if (count == 0) continue;
    const bool is_open = open + count <= kMostChartsOpen;
    if (is_open) open += count;
    folds += fold(html(R"(<b>{}</b> {} <span class="muted">{}</span>)", ranking.op, ranking.dtype,
                       counted(count, "case")),
                  html(R"(<div class="cards">{}</div>)", cards), is_open);
  }
  if (folds.empty()) return {};
  return html(
      R"(<h3>Accuracy against speed</h3><p class="note">Each chart has the targets that ran one case, on the same )"
      "values. Lower and further left is better. Filled points are on the Pareto front: no other is both "
      "faster and more accurate. {}</p>{}",
      kSparkNote, folds);
}

void add_speed_cells(const bench::Row& row, std::vector<Cell>& cells) {
  const std::size_t end = cells.size() + 5;
  if (row.can_be_ranked()) {
    const bench::Timing& timing = *row.timing;
    Cell noise = percent_cell(timing.noise);
    if (timing.throttled) noise = {noise.text + ", throttled", noise.order, Tone::warning};
    cells.insert(cells.end(), {seconds_cell(timing.seconds), noise});
    if (const auto& rate = row.throughput) {
      cells.insert(cells.end(), {number_cell(rate->flops / 1e9), number_cell(rate->bytes / 1e9)});
      if (rate->ceiling_share)
        cells.push_back({percent_text(*rate->ceiling_share) + " of " + rate->ceiling, rate->ceiling_share});
    }
  }
  cells.resize(end);
}

void add_error_cells(const bench::Row& row, std::vector<Cell>& cells) {
  if (!row.errors) return cells.resize(cells.size() + 7);
  const bench::ErrorFigures& errors = *row.errors;
  cells.insert(cells.end(),
               {number_cell(errors.max_ulp), number_cell(errors.p99_ulp), number_cell(errors.mean_ulp),
                number_cell(errors.bias_ulp),
                percent_cell(errors.budget_share).toned(bench::is_defect(row) ? Tone::bad : Tone::plain),
                spark_cell(histogram_spark(errors.histogram)), spark_cell(row_spark(errors))});
}

Cell repeat_cell(const bench::Row& row) {
  if (row.output_hash.empty()) return {};
  if (!row.repeatable) return {.text = "no", .tone = Tone::warning};
  return {row.promises_to_repeat ? "yes" : "yes, unpromised"};
}

Table benchmark_rows_table(const Sources& sources) {
  Table table{
      .title = "Every row",
      .note = std::string(kSparkNote) +
              " By row is the error against the row index, from a thousandth of the budget to all of it.",
      .columns = {{"in", Column::words},
                  {"row", Column::names},
                  {"status", Column::words},
                  {"time"},
                  {"noise"},
                  {"GFLOP/s"},
                  {"GB/s"},
                  {"ceiling"},
                  {"max ULP"},
                  {"p99 ULP"},
                  {"mean ULP"},
                  {"bias"},
                  {"of budget"},
                  {"histogram", Column::figures},
                  {"by row", Column::figures},
                  {"repeats", Column::words},
                  {"output hash", Column::names},
                  {"why", Column::prose}}};
  for (const Source* source : sources) {
    for (const bench::Row& row : source->rows) {
      std::vector<Cell> cells{{sources.size() > 1 ? source->label : ""}, {row.name}, status_cell(row)};
      add_speed_cells(row, cells);
      add_error_cells(row, cells);
      cells.insert(cells.end(), {repeat_cell(row),
                                 {row.output_hash},
                                 {row.reason.empty() && !row.problems.empty() ? row.problems.front().summary
                                                                              : row.reason}});
      table.rows.push_back(std::move(cells));
    }
  }
  table.drop_empty_columns();
  return table;
}

Table sweeps_table(const Sources& sources) {
  Table table{.columns = {{"in", Column::words},
                          {"sweep", Column::names},
                          {"status", Column::words},
                          {"inputs"},
                          {"max ULP"},
                          {"at", Column::names},
                          {"mean ULP"},
                          {"misrounded"},
                          {"over budget"},
                          {"excused"},
                          {"why", Column::prose}}};
  for (const Source* source : sources) {
    for (std::size_t i = 0; i < source->sweeps.size(); ++i) {
      const bench::Sweep& sweep = source->sweeps[i];
      std::vector<Cell> cells{
          {sources.size() > 1 ? source->label : ""}, {sweep.name}, status_cell(source->rows[i])};
      if (source->rows[i].errors) {
        cells.insert(
            cells.end(),
            {count_cell(sweep.inputs),
             {sweep.max_ulp < 100 ? fmt::format("{:.3f}", sweep.max_ulp) : number_text(sweep.max_ulp),
              sweep.max_ulp},
             sweep.worst ? Cell{fmt::format("{:a}", sweep.worst->input), sweep.worst->input} : Cell{},
             number_cell(sweep.mean_ulp),
             count_cell(sweep.misrounded),
             count_cell(sweep.over_budget),
             count_cell(sweep.excused)});
      }
      cells.resize(table.columns.size() - 1);
      cells.push_back({sweep.reason});
      table.rows.push_back(std::move(cells));
    }
  }
  table.drop_empty_columns();
  return table;
}

}  // namespace

Html benchmarks_section(const Comparison& comparison) {
  return html("{}{}{}{}", table_html(fastest_by_op(comparison)), pareto_html(comparison),
              table_html(fastest_by_case(comparison)), table_html(benchmark_rows_table(comparison.sources)));
}

Html sweeps_section(const Sources& sweeps) {
  Html section = table_html(sweeps_table(sweeps));
  Index shown = 0;
  for (const Source* source : sweeps) {
    for (const bench::Sweep& sweep : source->sweeps) {
      if (sweep.histogram.empty()) continue;
      section += fold(html("{}<b>{}</b>", sweeps.size() > 1 ? source->label + ": " : "", sweep.name),
                      html(R"(<div class="charts">{}{}</div>)", exponent_chart(sweep),
                           ulp_histogram({sweep.histogram}, "inputs")),
                      2 * shown++ < kMostChartsOpen);
    }
  }
  return section;
}

}  // namespace ulpfuzz
