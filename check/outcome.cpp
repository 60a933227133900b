#include "check/outcome.hpp"

#include "core/names.hpp"

namespace ulpfuzz {
namespace {

constexpr Spelling<Status> kStatuses[] = {{"judged", Status::judged},
                                          {"unsupported", Status::unsupported},
                                          {"out_of_memory", Status::out_of_memory}};

Status parse_status(std::string_view text) { return parse_spelling(kStatuses, "status", text); }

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

void list_fields(auto&& field, WorstElement& it) {
  ULPFUZZ_MEMBERS(at, got, expected, expected_text, allowed, error_ulp, budget_ulp, spike_ulp, exact_data);
}

void list_fields(auto&& field, Drift& it) {
  ULPFUZZ_MEMBERS(optimizer, steps, parameter, difference, movement);
}

void list_fields(auto&& field, FaultyStage& it) {
  field.require({"symptom", "case"});
  ULPFUZZ_MEMBERS(step, name);
  field.write_only("op", it.test_case.op);
  field.write_only("target", it.test_case.target);
  field("symptom", it.symptom);
  field("case", it.test_case);
  field("kernels", it.launches);
  field("drift", it.drifts);
  field.read_only("real_inputs", it.with_real_inputs);  // only a whole outcome has them
}

void list_fields(auto&& field, Violation& it) {
  field.named("kind", it.kind, parse_kind);
  field.named("severity", it.severity, parse_severity);
  ULPFUZZ_MEMBERS(symptom, summary);
  field.require({"kind", "symptom", "severity"});
  field.only_if(!it.operand.empty(), "operand", it.operand);
  field.only_if(it.worst.has_value(), "worst", it.worst);
  field.only_if(it.bad_elements > 0, "bad_elements", it.bad_elements);
  field.only_if(it.bad_elements > 0, "elements", it.elements);
  field.only_if(it.bad_elements > 0, "where", it.where);
  if (it.stage) field.write_only("stage", *it.stage);
}

void list_fields(auto&& field, Outcome& it) {
  field.require({"status", "violations"});
  field.named("status", it.status, parse_status);
  ULPFUZZ_MEMBERS(reason, accuracy, violations);
  field("kernels", it.launches);
}

Json to_json(const Violation& violation) { return FieldWriter::object_of(violation); }

Violation violation_from_json(const Json& json) {
  auto violation = record_from<Violation>(json);
  if (!json.contains("summary")) violation.summary = violation.symptom;
  FieldReader{json}.visit("stage", [&](const Json& stage) {
    violation.stage = std::make_shared<const FaultyStage>(record_from<FaultyStage>(stage));
  });
  return violation;
}

Json to_json(const Outcome& outcome) {
  Json json = FieldWriter::object_of(outcome);
  for (std::size_t i = 0; i < outcome.violations.size(); ++i) {
    if (const auto& stage = outcome.violations[i].stage; stage && stage->with_real_inputs)
      json["violations"][i]["stage"]["real_inputs"] = to_json(*stage->with_real_inputs);
  }
  return json;
}

Outcome outcome_from_json(const Json& json) { return record_from<Outcome>(json); }

}  // namespace ulpfuzz
