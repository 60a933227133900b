#include <fmt/format.h>

#include "check/environment.hpp"
#include "core/names.hpp"
#include "core/quantity.hpp"
#include "report/change_tables.hpp"
#include "report/sections.hpp"
#include "report/widgets.hpp"

namespace ulpfuzz {
namespace {

constexpr const char* kReportStyle =
#include "report/report.css.text"
    ;
constexpr const char* kReportScript =
#include "report/report.js.text"
    ;

Html tile(Index count, std::string_view noun, Tone tone_if_any = Tone::plain) {
  return html(R"(<div class="tile"><b class="{}">{}</b>{}{}</div>)", count > 0 ? tone_class(tone_if_any) : "",
              with_commas(count), noun, count == 1 ? "" : "s");
}

Html tiles(const std::vector<Source>& sources) {
  const FindingCounts counts = count_reported_findings(sources);
  Index cases = 0;
  Index rows = 0;
  Index sweeps = 0;
  std::set<std::string> targets;
  for (const Source& source : sources) {
    (source.kind == SourceKind::sweep ? sweeps : rows) += std::ssize(source.rows);
    for (const bench::Row& row : source.rows) targets.insert(row.target);
    for (const Bug& bug : source.bugs) targets.insert(bug.finding().test_case.target);
    if (!source.campaign) continue;
    cases += source.campaign->total().cases;
    for (const auto& [name, target] : source.campaign->targets) targets.insert(name);
  }
  Html all = tile(counts.defects, "defect", Tone::bad);
  if (std::ranges::count(sources, SourceKind::findings, &Source::kind) > 0)
    all += tile(counts.hazards, "hazard", Tone::warning);
  all += tile(std::ssize(targets), "target");
  if (cases > 0) all += tile(cases, "judged case");
  if (rows > 0) all += tile(rows, "benchmark row");
  if (sweeps > 0) all += tile(sweeps, "sweep");
  return html(R"(<div class="tiles">{}</div>)", all);
}

std::string subtitle(const std::vector<Source>& sources) {
  std::set<std::string> devices;
  std::string latest;
  for (const Source& source : sources) {
    if (!source.device().empty()) devices.insert(source.device());
    latest = std::max(latest, source.date.substr(0, source.date.find('T')));
  }
  std::vector<std::string> parts(devices.begin(), devices.end());
  if (!latest.empty()) parts.push_back(latest);
  return fmt::format("{}", fmt::join(parts, " · "));
}

Html comparison_html(const Comparison& comparison) {
  if (comparison.changes.empty()) return {};
  const Document document = describe_changes(comparison, false);
  Html section = sentences_html(document.summary);
  for (const Table& table : document.tables) section += table_html(table);
  return section;
}

Html inputs_section(const std::vector<Source>& sources) {
  Sources all;
  Html environments;
  for (const Source& source : sources) {
    all.push_back(&source);
    Facts facts = source.facts;
    for (const auto& [device, name, per_second] : source.ceilings) {
      facts.push_back({fmt::format("ceiling: {} {}", device, name),
                       number_text(per_second / 1e9) + (name == "copy" ? " GB/s" : " GFLOP/s")});
    }
    environments += fold(html("The environment of {}", source.label), facts_html(facts), sources.size() == 1);
  }
  Table table = sources_table(all);
  table.title.clear();
  return html("{}{}", table_html(std::move(table)), environments);
}

}  // namespace

std::string report_page(const std::vector<Source>& sources, const std::string& title, const bench::Gate& gate,
                        const bench::Demand& demand, BugProfiler& profiler) {
  const Sources benchmarks = sources_of(sources, SourceKind::benchmark);
  const Sources sweeps = sources_of(sources, SourceKind::sweep);
  Sources campaigns = sources_of(sources, SourceKind::findings);
  std::erase_if(campaigns, [](const Source* source) { return !source->campaign; });
  Html changes;
  Html rankings;
  for (const Sources& kind : {campaigns, benchmarks, sweeps}) {
    if (kind.empty()) continue;
    const Comparison comparison = compare_sources(kind, gate, demand);
    changes += comparison_html(comparison);
    if (kind == benchmarks) rankings = benchmarks_section(comparison);
  }

  Html links;
  Html bodies;
  const auto add_section = [&](std::string_view heading, const Html& body) {
    if (body.empty()) return;
    links += html(R"(<a href="#{}">{}</a>)", folded(heading), heading);
    bodies += html("\n<section id=\"{}\"><h2>{}</h2>{}</section>", folded(heading), heading, body);
  };
  add_section("Findings", findings_section(sources, profiler));
  add_section("Comparison", changes);
  add_section("Benchmarks", rankings);
  add_section("Sweeps", sweeps_section(sweeps));
  add_section("Coverage", coverage_section(campaigns));
  add_section("Inputs", inputs_section(sources));
  return html(R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,"><title>{0}</title>
<style>{1}</style></head>
<body><header><h1>{0}</h1><p class="muted">{2}</p>{3}</header>
<nav>{4}</nav><main>{5}</main>
<footer>Made by ulpfuzz {6}. A ULP is the spacing of the output's dtype at the true value. A budget is the proven limit on one element's error under the target's contract; for a user's own op it is an estimate. A defect breaks that contract; a hazard is allowed by it, and can still bite.</footer>
<script>{7}</script></body></html>
)",
              title, Html{kReportStyle}, subtitle(sources), tiles(sources), links, bodies, version(),
              Html{kReportScript})
      .markup;
}

}  // namespace ulpfuzz
