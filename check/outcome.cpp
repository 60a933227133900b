#include "check/outcome.hpp"

#include <nlohmann/json.hpp>

#include "check/demangle.hpp"
#include "core/case_json.hpp"
#include "core/json_shape.hpp"
#include "core/names.hpp"

namespace ulpfuzz {
namespace {

constexpr Spelling<Status> kStatuses[] = {{"judged", Status::judged},
                                          {"unsupported", Status::unsupported},
                                          {"out_of_memory", Status::out_of_memory}};

Json to_json(const Accuracy& accuracy) {
  return {{"elements", accuracy.elements},
          {"undecided", accuracy.undecided},
          {"max_ulp", real_to_json(accuracy.max_ulp)},
          {"budget_share", real_to_json(accuracy.budget_share)}};
}

Accuracy accuracy_from_json(const Json& json) {
  return {json.at("elements"), json.at("undecided"), real_from(json.at("max_ulp")),
          real_from(json.at("budget_share"))};
}

Json to_json(const WorstElement& worst) {
  return {{"at", std::vector<Index>(worst.at.begin(), worst.at.end())},
          {"got", real_to_json(worst.got)},
          {"expected", real_to_json(worst.expected)},
          {"expected_text", worst.expected_text},
          {"allowed", real_to_json(worst.allowed)},
          {"error_ulp", real_to_json(worst.error_ulp)},
          {"budget_ulp", real_to_json(worst.budget_ulp)},
          {"spike_ulp", real_to_json(worst.spike_ulp)},
          {"exact_data", worst.exact_data}};
}

// A person who types a finding may leave fields out.
WorstElement worst_from_json(const Json& json) {
  const auto real = [&](const char* name) { return real_from(json.value(name, Json(0))); };
  WorstElement worst{{},
                     real("got"),
                     real("expected"),
                     json.value("expected_text", ""),
                     real("allowed"),
                     real("error_ulp"),
                     real("budget_ulp"),
                     real("spike_ulp"),
                     json.value("exact_data", false)};
  const Json at = json.value("at", Json::array());
  if (at.size() > kMaxRank) throw InputError("at: expected one coordinate per axis");
  for (const Json& coordinate : at) worst.at.push_back(count_from(coordinate));
  return worst;
}

Json stage_json(const FaultyStage& stage) {
  Json json{{"step", stage.step},
            {"name", stage.name},
            {"op", stage.test_case.op},
            {"target", stage.test_case.target},
            {"symptom", stage.symptom},
            {"case", to_json(stage.test_case)},
            {"kernels", to_json(stage.launches)},
            {"drift", Json::array()}};
  for (const Drift& drift : stage.drifts) {
    json["drift"].push_back({{"optimizer", drift.optimizer},
                             {"steps", drift.steps},
                             {"parameter", drift.parameter},
                             {"difference", real_to_json(drift.difference)},
                             {"movement", real_to_json(drift.movement)}});
  }
  return json;
}

std::shared_ptr<const FaultyStage> stage_from_json(const Json& json) {
  FaultyStage stage{json.value("step", Index{1}), json.value("name", ""), json.at("symptom"),
                    stored_case_from_json(json.at("case")), launches_in(json)};
  for (const Json& drift : json.value("drift", Json::array())) {
    stage.drifts.push_back({drift.at("steps"), drift.at("optimizer"), drift.at("parameter"),
                            real_from(drift.at("difference")), real_from(drift.at("movement"))});
  }
  if (json.contains("real_inputs")) stage.with_real_inputs = stored_case_from_json(json["real_inputs"]);
  return std::make_shared<const FaultyStage>(std::move(stage));
}

}  // namespace

std::string_view name_of(Status status) { return spelling_of(kStatuses, status); }

bool Outcome::has_defect() const {
  return std::ranges::find(violations, Severity::defect, &Violation::severity) != violations.end();
}

const Violation* Outcome::crash_or_hang() const {
  const auto found =
      std::ranges::find_first_of(violations, std::array{Kind::crash, Kind::hang}, {}, &Violation::kind);
  return found == violations.end() ? nullptr : &*found;
}

void Tally::add(const Outcome& outcome) {
  ++(outcome.status == Status::judged        ? cases
     : outcome.status == Status::unsupported ? unsupported
                                             : out_of_memory);
  accuracy.merge(outcome.accuracy);
}

void Tally::merge(const Tally& other) {
  cases += other.cases;
  unsupported += other.unsupported;
  out_of_memory += other.out_of_memory;
  accuracy.merge(other.accuracy);
}

Json to_json(const Violation& violation) {
  Json json{{"kind", name_of(violation.kind)},
            {"severity", name_of(violation.severity)},
            {"symptom", violation.symptom},
            {"summary", violation.summary}};
  if (!violation.operand.empty()) json["operand"] = violation.operand;
  if (violation.worst) json["worst"] = to_json(*violation.worst);
  if (violation.bad_elements > 0) {
    json.update({{"bad_elements", violation.bad_elements},
                 {"elements", violation.elements},
                 {"where", violation.where}});
  }
  if (violation.stage) json["stage"] = stage_json(*violation.stage);
  return json;
}

Violation violation_from_json(const Json& json) {
  return refusing_bad_shapes([&]() -> Violation {
    return {.kind = parse_kind(text_from(json.at("kind"))),
            .severity = parse_severity(text_from(json.at("severity"))),
            .symptom = json.at("symptom"),
            .summary = json.value("summary", json.at("symptom")),
            .operand = json.value("operand", ""),
            .worst = json.contains("worst") ? std::optional(worst_from_json(json["worst"])) : std::nullopt,
            .bad_elements = count_from(json.value("bad_elements", Json(0))),
            .elements = count_from(json.value("elements", Json(0))),
            .where = json.value("where", ""),
            .stage = json.contains("stage") ? stage_from_json(json["stage"]) : nullptr};
  });
}

Json to_json(const std::vector<Launch>& launches) {
  Json json = Json::array();
  for (const Launch& launch : launches)
    json.push_back({{"name", demangled(launch.kernel)}, {"grid", launch.grid}});
  return json;
}

std::vector<Launch> launches_in(const Json& json) {
  std::vector<Launch> launches;
  for (const Json& launch : json.value("kernels", Json::array()))
    launches.push_back({launch.at("name"), launch.value("grid", Launch{}.grid)});
  return launches;
}

Json to_json(const Outcome& outcome) {
  Json json{{"status", name_of(outcome.status)},
            {"reason", outcome.reason},
            {"accuracy", to_json(outcome.accuracy)},
            {"violations", Json::array()},
            {"kernels", to_json(outcome.launches)}};
  for (const Violation& violation : outcome.violations) {
    json["violations"].push_back(to_json(violation));
    if (violation.stage && violation.stage->with_real_inputs)
      json["violations"].back()["stage"]["real_inputs"] = to_json(*violation.stage->with_real_inputs);
  }
  return json;
}

Outcome outcome_from_json(const Json& json) {
  return refusing_bad_shapes([&]() -> Outcome {
    Outcome outcome{parse_spelling(kStatuses, "status", text_from(json.at("status"))), json.at("reason"),
                    accuracy_from_json(json.at("accuracy"))};
    for (const Json& violation : json.at("violations"))
      outcome.violations.push_back(violation_from_json(violation));
    outcome.launches = launches_in(json);
    return outcome;
  });
}

Json to_json(const Tally& tally) {
  Json json{
      {"cases", tally.cases}, {"unsupported", tally.unsupported}, {"out_of_memory", tally.out_of_memory}};
  json.update(to_json(tally.accuracy));
  return json;
}

Tally tally_from_json(const Json& json) {
  return refusing_bad_shapes([&]() -> Tally {
    return {json.at("cases"), json.at("unsupported"), json.at("out_of_memory"), accuracy_from_json(json)};
  });
}

}  // namespace ulpfuzz
