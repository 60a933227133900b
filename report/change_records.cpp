#include "report/change_records.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "report/plain_text.hpp"

namespace ulpfuzz {
namespace {

// All records of a kind have the same flat fields, so that they can be the lines of a CSV file. The header is
// taken from a record made of empty data.

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

void add_side(Json& record, const std::string& suffix, const bench::Row* row) {
  const bench::Row none;
  const bench::Row& side = row != nullptr ? *row : none;
  record["status" + suffix] = row != nullptr ? Json(name_of(side.status)) : Json();
  record["seconds" + suffix] = side.can_be_ranked() ? Json(side.timing->seconds) : Json();
  record["throttled" + suffix] = side.can_be_ranked() ? Json(side.timing->throttled) : Json();
  record["max_ulp" + suffix] = side.errors ? real_to_json(side.errors->max_ulp) : Json();
  record["p99_ulp" + suffix] = side.errors && side.timing ? real_to_json(side.errors->p99_ulp) : Json();
  record["mean_ulp" + suffix] = side.errors ? real_to_json(side.errors->mean_ulp) : Json();
  record["kernels" + suffix] = side.kernels;
}

Json row_record(const std::string& label, const bench::RowChange& change) {
  const bench::Row& row = change.row();
  const auto& speed = change.speed;
  const bool has_interval = speed && speed->verdict != bench::Speed::too_few_repetitions;
  Json record{{"input", label},
              {"name", row.name},
              {"target", row.target},
              {"op", row.op},
              {"shape", row.shape},
              {"dtype", row.dtype},
              {"options", row.options},
              {"present", change.in_both()           ? "both"
                          : change.before != nullptr ? "before"
                                                     : "after"},
              {"inputs_differ", change.inputs_differ},
              {"setup_differs", change.setup_differs},
              {"speed", speed ? Json(name_of(speed->verdict)) : Json()},
              {"speed_ratio", speed ? real_to_json(speed->ratio) : Json()},
              {"speed_low", has_interval ? real_to_json(speed->low) : Json()},
              {"speed_high", has_interval ? real_to_json(speed->high) : Json()},
              {"error_growth", change.error_growth ? real_to_json(*change.error_growth) : Json()},
              {"bits", name_of(change.bits)},
              {"same_kernels", or_null(change.same_kernels)}};
  add_side(record, "_before", change.before);
  add_side(record, "_after", change.after);
  record["failures"] = change.failures;
  return record;
}

Json bug_record(const std::string& label, const BugChange& change) {
  const Finding& finding = change.bug().finding();
  const auto hits = [](const Bug* bug) { return bug != nullptr && bug->hits > 0 ? Json(bug->hits) : Json(); };
  return {{"input", label},
          {"change", change.status()},
          {"target", finding.test_case.target},
          {"kind", name_of(finding.violation.kind)},
          {"severity", name_of(finding.violation.severity)},
          {"symptom", finding.violation.symptom},
          {"path", finding.path.string()},
          {"hits_before", hits(change.before)},
          {"hits_after", hits(change.after)},
          {"cases_without", or_null(change.cases_without)},
          {"fails", change.fails},
          {"why", change.worsening.empty() ? Json() : Json(change.worsening)}};
}

Json case_record(const std::string& label, const bench::Entry& entry, bool is_fastest) {
  const bench::Row& row = *entry.row;
  Json record{{"input", label},         {"name", row.name},
              {"op", row.op},           {"shape", row.shape},
              {"dtype", row.dtype},     {"target", row.target},
              {"options", row.options}, {"meets_demand", entry.meets_demand},
              {"fastest", is_fastest},  {"pareto_front", entry.on_front}};
  add_side(record, "", &row);
  return record;
}

Json op_record(const Comparison& comparison, const bench::OpRanking& ranking) {
  Json record{{"op", ranking.op},
              {"dtype", ranking.dtype},
              {"cases", ranking.cases.size()},
              {"targets", Json::array()}};
  for (const bench::Contender& contender : ranking.contenders) {
    record["targets"].push_back({{"input", comparison.label_of(contender.entry)},
                                 {"target", contender.entry.row->target},
                                 {"options", contender.entry.row->options},
                                 {"cases", contender.cases()},
                                 {"wins", contender.wins},
                                 {"relative_time", real_to_json(contender.relative_time)}});
  }
  return record;
}

std::string csv_value(const Json& value) {
  if (value.is_array())
    return csv_field(fmt::format("{}", fmt::join(value.get<std::vector<std::string>>(), "; ")));
  return value.is_string() ? csv_field(value.get<std::string>()) : value.is_null() ? "" : value.dump();
}

std::string csv_of(const Json& example, const Json& records) {
  std::vector<std::string> fields;
  for (const auto& field : example.items()) fields.push_back(field.key());
  std::string text = fmt::format("{}\n", fmt::join(fields, ","));
  for (const Json& record : records) {
    std::ranges::transform(record, fields.begin(), csv_value);
    text += fmt::format("{}\n", fmt::join(fields, ","));
  }
  return text;
}

void add_changes(const Changes& changes, bool only_changed, Json& json) {
  const std::string& label = changes.source->label;
  for (const bench::RowChange& change : changes.rows) {
    if (!only_changed || change.is_change()) json["rows"].push_back(row_record(label, change));
  }
  for (const BugChange& change : changes.bugs) {
    if (!only_changed || change.is_change()) json["findings"].push_back(bug_record(label, change));
  }
  for (const auto& [text, fails] : changes.caveats)
    json["caveats"].push_back({{"input", label}, {"text", text}, {"fails", fails}});
}

void add_ranking(const Comparison& comparison, const bench::OpRanking& ranking, Json& json) {
  json["fastest"].push_back(op_record(comparison, ranking));
  for (const bench::CaseRanking& case_ranking : ranking.cases) {
    const bench::Entry* fastest = case_ranking.fastest();
    for (const auto* entries : {&case_ranking.ranked, &case_ranking.defective}) {
      for (const bench::Entry& entry : *entries)
        json["cases"].push_back(case_record(comparison.label_of(entry), entry, &entry == fastest));
    }
  }
}

Json all_records(const Comparison& comparison, bool only_changed) {
  Json json{{"format", kFileFormat},
            {"kind", "comparison"},
            {"passed", comparison.failures() == 0},
            {"failures", comparison.failures()}};
  for (const char* list : {"inputs", "environment", "rows", "findings", "caveats", "fastest", "cases"})
    json[list] = Json::array();
  for (const Source* source : comparison.sources) {
    json["inputs"].push_back({{"label", source->label},
                              {"path", source->path.string()},
                              {"kind", source->kind_text()},
                              {"date", source->date}});
  }
  for (const Changes& changes : comparison.changes) add_changes(changes, only_changed, json);
  for (const auto& [name, values] : comparison.differing_facts)
    json["environment"].push_back({{"name", name}, {"values", values}});
  for (const bench::OpRanking& ranking : comparison.rankings) add_ranking(comparison, ranking, json);
  return json;
}

}  // namespace

std::string comparison_json(const Comparison& comparison, bool only_changed) {
  return readable_text(all_records(comparison, only_changed));
}

std::string comparison_csv(const Comparison& comparison, bool only_changed) {
  const Json json = all_records(comparison, only_changed);
  const bench::Row row;
  const Bug bug{Finding{}};
  if (comparison.sources.front()->kind == SourceKind::findings)
    return csv_of(bug_record("", {&bug}), json["findings"]);
  if (comparison.changes.empty()) return csv_of(case_record("", {.row = &row}, false), json["cases"]);
  return csv_of(row_record("", {&row}), json["rows"]);
}

}  // namespace ulpfuzz
