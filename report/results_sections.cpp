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
  Table table;
  for (const bench::Entry& entry : case_ranking.ranked) {
    if (table.rows.size() == kMostNumberedPoints) break;
    const bench::Row& row = *entry.row;
    Cell number = count_cell(std::ssize(table.rows) + 1);
    number.figure = html(R"(<span class="dot{}">{}</span>)", entry.on_front ? " front" : "", number.text);
    const Tone tone = entry.meets_demand ? Tone::plain : Tone::muted;
    table.add_row({{"#", number},
                   {"target", entry_cell(comparison, entry).toned(tone), Column::names},
                   {"time", seconds_cell(row.timing->seconds)},
                   {"mean ULP", number_cell(row.errors->mean_ulp)},
                   {"max ULP", number_cell(row.errors->max_ulp)},
                   {"histogram", spark_cell(histogram_spark(row.errors->histogram)), Column::figures}});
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

void add_speed_fields(const bench::Row& row, Fields& fields) {
  if (!row.can_be_ranked()) return;
  Cell noise = percent_cell(row.timing->noise);
  if (row.timing->throttled) noise = {noise.text + ", throttled", noise.order, Tone::warning};
  const auto& [flops, bytes, share, ceiling] = row.throughput.value();
  fields.insert(fields.end(),
                {{"time", seconds_cell(row.timing->seconds)},
                 {"noise", noise},
                 {"GFLOP/s", number_cell(flops / 1e9)},
                 {"GB/s", number_cell(bytes / 1e9)},
                 {"ceiling", share ? Cell{percent_text(*share) + " of " + ceiling, share} : Cell{}}});
}

void add_error_fields(const bench::Row& row, Fields& fields) {
  if (!row.errors) return;
  const bench::ErrorFigures& errors = *row.errors;
  const Tone tone = bench::is_defect(row) ? Tone::bad : Tone::plain;
  fields.insert(fields.end(), {{"max ULP", number_cell(errors.max_ulp)},
                               {"p99 ULP", number_cell(errors.p99_ulp)},
                               {"mean ULP", number_cell(errors.mean_ulp)},
                               {"bias", number_cell(errors.bias_ulp)},
                               {"of budget", percent_cell(errors.budget_share).toned(tone)},
                               {"histogram", spark_cell(histogram_spark(errors.histogram)), Column::figures},
                               {"by row", spark_cell(row_spark(errors)), Column::figures}});
}

Cell repeat_cell(const bench::Row& row) {
  if (row.output_hash.empty()) return {};
  if (!row.repeatable) return {.text = "no", .tone = Tone::warning};
  return {row.promises_to_repeat ? "yes" : "yes, unpromised"};
}

Table benchmark_rows_table(const Sources& sources) {
  Table table{
      "Every row",
      std::string(kSparkNote) +
          " By row is the error against the row index, from a thousandth of the budget to all of it."};
  for (const Source* source : sources) {
    for (const bench::Row& row : source->rows) {
      Fields fields{{"in", {sources.size() > 1 ? source->label : ""}, Column::words},
                    {"row", {row.name}, Column::names},
                    {"status", status_cell(row), Column::words}};
      add_speed_fields(row, fields);
      add_error_fields(row, fields);
      const bool has_only_hazards = row.reason.empty() && !row.problems.empty();
      fields.insert(fields.end(),
                    {{"repeats", repeat_cell(row), Column::words},
                     {"output hash", {row.output_hash}, Column::names},
                     {"why", {has_only_hazards ? row.problems[0].summary : row.reason}, Column::prose}});
      table.add_row(fields);
    }
  }
  return table;
}

void add_sweep_fields(const bench::Sweep& sweep, Fields& fields) {
  const double most = sweep.max_ulp;
  const Cell at = sweep.worst ? Cell{fmt::format("{:a}", sweep.worst->input), sweep.worst->input} : Cell{};
  fields.insert(fields.end(),
                {{"inputs", count_cell(sweep.inputs)},
                 {"max ULP", {most < 100 ? fmt::format("{:.3f}", most) : number_text(most), most}},
                 {"at", at, Column::names},
                 {"mean ULP", number_cell(sweep.mean_ulp)},
                 {"misrounded", count_cell(sweep.misrounded)},
                 {"over budget", count_cell(sweep.over_budget)},
                 {"excused", count_cell(sweep.excused)}});
}

Table sweeps_table(const Sources& sources) {
  Table table;
  for (const Source* source : sources) {
    for (std::size_t i = 0; i < source->sweeps.size(); ++i) {
      const bench::Sweep& sweep = source->sweeps[i];
      Fields fields{{"in", {sources.size() > 1 ? source->label : ""}, Column::words},
                    {"sweep", {sweep.name}, Column::names},
                    {"status", status_cell(source->rows[i]), Column::words}};
      if (source->rows[i].errors) add_sweep_fields(sweep, fields);
      fields.push_back({"why", {sweep.reason}, Column::prose});
      table.add_row(fields);
    }
  }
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
