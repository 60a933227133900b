// What ulpfuzz writes and later reads: findings, a worker's replies, summaries and benchmark results.
#include <nlohmann/json.hpp>

#include "bench/results/sweep_results.hpp"
#include "core/case_json.hpp"
#include "findings/finding_text.hpp"
#include "findings/summary/summary.hpp"
#include "report/bug.hpp"
#include "tests/parsers/seeds.hpp"

namespace ulpfuzz::test {
namespace {

template <class Value>
std::function<bool(std::string_view)> rewritten_by(Value (*read)(const Json&)) {
  return [read](std::string_view input) {
    return survives_rewriting(input, [&](const Json& json) { return to_json(read(json)); });
  };
}

bool check_finding(std::string_view input) {
  return survives_rewriting(input, [](const Json& json) {
    const CaseFile record = read_case_file(file_holding(compact_text(json)));
    if (!record.violation) return to_json(record.test_case);
    return summary_json({record.test_case, *record.violation, {}, {}, record.rate});
  });
}

// As `report` reads a finding, with no target loaded.
bool check_stored_finding(std::string_view input) {
  const auto finding = accepted([&] { return finding_from_json(parse_json(input)); });
  if (!finding) return false;
  require_same(stored_case(*finding), parse_json(input).at("case"), "it keeps the case");
  return accepted([&] { return stored_finding_lines(*finding); }).has_value();
}

Seeds repro_details_seeds() {
  const std::vector<Index> counts(kProfileUlpClasses, 1);
  const ErrorProfile profile{
      "c", Yardstick::budget, {{"row", true, 2, 1, 1, {{}, {4, 8, 1, 0}}}}, counts, counts};
  const ReproDetails details{
      .factors = {"k matters"}, .smallest = {profile}, .as_found = {.problem = "it hangs"}};
  return {compact_text(to_json(details))};
}

Seeds outcome_seeds() {
  Seeds seeds;
  for (const Finding& finding : corpus_findings()) {
    const Outcome outcome{
        .accuracy = {9, 1, 2.5, 0.5}, .violations = {finding.violation}, .launches = finding.launches};
    seeds.push_back(compact_text(to_json(outcome)));
  }
  return seeds;
}

Seeds summary_seeds() {
  const Finding finding = corpus_findings().back();
  const Traits traits = traits_of(finding.test_case, finding.launches);
  Summary summary{
      .id = "1f", .started = "2030-01-31T23:59:59Z", .seed = 1, .gpus = {"H100"}, .notes = {"a note"}};
  TargetSummary& target = summary.targets[finding.test_case.target];
  target.op = finding.test_case.op;
  target.coverage.sizes = {{"tiny", 3}};
  target.dropped = true;
  target.environment = std::make_shared<const Json>(finding_json(finding).at("environment"));
  FindingSummary& entry = summary.findings.emplace_back();
  entry.file = "finding.json";
  entry.fields = std::make_shared<const Json>(summary_json(finding));
  entry.common = traits;
  entry.also_seen_as = {entry};
  entry.minimized = {"folder", "repro.cpp", true, "fails from cols = 1", true, traits};
  Json json = to_json(summary, "night");
  json["kernel_hashes"] = "0123456789abcdef";
  return {compact_text(json)};
}

// A merge adds summaries up, and must be able to read the sum.
bool check_summary(std::string_view input) {
  return survives_rewriting(input, [](const Json& json) {
    const Summary summary = summary_from_json(json);
    require(combine(std::array{summary, summary}).total().cases == 2 * summary.total().cases,
            "the cases add up");
    return to_json(summary, "night");
  });
}

const bench::Environment kSeedEnvironment{"2030-01-31T23:59:59Z", "host", {{"cpu", "a CPU"}}};

Seeds benchmark_seeds() {
  const bench::Row row{
      .name = "cpu.adam/small/f32",
      .case_text = compact_text(parse_json(texts_under("corpus/start/cpu", ".json").front())),
      .problems = {{"spike", "hazard", "a spike"}},
      .kernels = {"kernel"},
      .timing = bench::Timing{{1e-3, 2e-3}, 10, 1.5e-3, 0.1},
      .throughput = bench::Throughput{1e9, 1e8, 0.5, "copy"},
      .errors = bench::ErrorFigures{.elements = 4, .histogram = {3, 1}, .by_row = {{0, 1, 0.5, 0}}}};
  return {
      compact_text(to_json(bench::Results{kSeedEnvironment, {{"cpu", "copy", 1e10}}, {row}, "", {"{}"}}))};
}

Seeds sweep_seeds() {
  const bench::Sweep sweep{.name = "libm.exp/f16",
                           .inputs = 65'536,
                           .worst = bench::WorstInput{1, 2.71875, "2.718281828"},
                           .histogram = {65'535, 1},
                           .by_exponent = {{false, -3, 1024, 0.5, 0.25}}};
  return {compact_text(to_json(bench::SweepResults{kSeedEnvironment, {sweep}}))};
}

const ParserRegistration kStoredResults{
    {"finding", Syntax::json, 200, finding_texts, check_finding},
    {"stored_finding", Syntax::json, 300, finding_texts, check_stored_finding},
    {"repro_details", Syntax::json, 400, repro_details_seeds, rewritten_by(repro_details_from_json)},
    {"outcome", Syntax::json, 400, outcome_seeds, rewritten_by(outcome_from_json)},
    {"tally", Syntax::json, 500,
     [] { return Seeds{compact_text(to_json(Tally{5, 1, 0, {9, 1, 2.5, 0.5}}))}; },
     rewritten_by(record_from<Tally>)},
    {"summary", Syntax::json, 200, summary_seeds, check_summary},
    {"benchmark", Syntax::json, 400, benchmark_seeds, rewritten_by(bench::results_from_json)},
    {"sweep", Syntax::json, 500, sweep_seeds, rewritten_by(bench::sweep_results_from_json)}};

}  // namespace
}  // namespace ulpfuzz::test
