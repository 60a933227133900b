#include "findings/finding.hpp"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "check/environment.hpp"
#include "check/file_operands.hpp"
#include "check/harness.hpp"
#include "check/moved_source.hpp"
#include "core/case_json.hpp"
#include "core/files.hpp"
#include "core/random.hpp"

namespace ulpfuzz {
namespace {

Json evidence_json(const Finding& finding) {
  Json json{{"target", finding.test_case.target}};
  json.update(to_json(finding.violation));
  if (finding.rate.is_flaky()) json["rate"] = {{"hits", finding.rate.hits}, {"tries", finding.rate.tries}};
  json["case"] = to_json(finding.test_case);
  if (!finding.earlier.empty()) json[kEarlierCalls] = to_json(finding.earlier);
  json["kernels"] = to_json(finding.launches);
  return json;
}

// `accept` and `report` never load a user's file, so a finding tells them what they need of its op.
void add_facts_of_op(const OpSchema& op, Json& finding) {
  for (const OperandSpec& operand : op.operands) {
    if (!is_read(operand.access)) finding["outputs"].push_back(operand.name);
  }
  for (const AttributeSpec& attribute : op.attributes) {
    if (std::isfinite(attribute.default_value)) finding["defaults"][attribute.name] = attribute.default_value;
  }
}

const Json& required(const Json& object, const char* name) {
  if (!object_from(object).contains(name)) throw InputError("it is missing");
  return object[name];
}

Violation recorded_failure(const Json& json) {
  const auto text = [&](const char* name) { return text_from(required(json, name)); };
  return {within("kind", [&] { return parse_kind(text("kind")); }),
          within("severity", [&] { return parse_severity(text("severity")); }),
          within("symptom", [&] { return text("symptom"); })};
}

Rate rate_from(const Json& json) {
  const Index tries = within("tries", [&] { return integer_from(required(json, "tries"), 1, kLargestDim); });
  return {within("hits", [&] { return integer_from(required(json, "hits"), 1, tries); }), tries};
}

// hits/GROUP/GROUP.HASH.json, where known findings may add a mark to the folder's name.
bool is_hit_file(const std::filesystem::path& path) {
  const std::filesystem::path folder = std::filesystem::absolute(path).lexically_normal().parent_path();
  return folder.parent_path().filename() == "hits" &&
         folder.filename().native().starts_with(path.stem().stem().native());
}

}  // namespace

std::string group_of(const std::string& target, const Violation& violation) {
  return fmt::format("{}.{}.{}{}", target, name_of(violation.kind), violation.symptom,
                     violation.severity == Severity::hazard ? ".hazard" : "");
}

Json environment_of(const Finding& finding) {
  return finding.environment ? *finding.environment
                             : environment_json(harness_for(finding.test_case.target).target());
}

Json finding_json(const Finding& finding) {
  Json json{{"format", kFileFormat}};
  json.update(evidence_json(finding));
  const Harness& harness = harness_for(finding.test_case.target);
  if (harness.op().budget_source() != BudgetSource::proven) add_facts_of_op(harness.op().schema(), json);
  json["environment"] = environment_of(finding);
  return json;
}

std::string file_text(const Json& json) {
  std::string text = readable_text(json);
  return std::ssize(text) <= kLargestJsonFile ? text : compact_text(json);
}

void save_finding(Finding& finding, const std::filesystem::path& folder, bool keeps_old) {
  const Json json = with_files_relative_to(folder, finding_json(finding));
  const std::uint64_t hash = hash_text(compact_text(json["case"]) + compact_text(json["environment"]));
  const auto path = folder / fmt::format("{}.{:08x}.json",
                                         group_of(finding.test_case.target, finding.violation), hash >> 32);
  std::error_code error;
  if (!keeps_old || !std::filesystem::exists(path, error)) write_file_atomically(path, file_text(json));
  finding.path = path;
}

Json summary_json(const Finding& finding) {
  Json json = evidence_json(finding);
  json["path"] = finding.path.string();
  return json;
}

CaseFile read_case_file(const std::filesystem::path& path) {
  return within(path.string(), [&] {
    Json json = read_json_file(path);
    check_file_format(json);
    const std::string saved_in = within(kSavedIn, [&] { return text_from(json.value(kSavedIn, Json(""))); });
    const auto case_in = [&](const Json& typed) {
      return case_from_json(with_present_source(with_files_in(path.parent_path(), typed), path, saved_in));
    };
    CaseFile record{.path = path};
    if (json.contains(kEarlierCalls)) {
      record.earlier =
          within(kEarlierCalls, [&] { return earlier_calls_from_json(json[kEarlierCalls], case_in); });
      json.erase(kEarlierCalls);
    }
    if (!json.contains("case")) {
      record.test_case = case_in(json);
      return record;
    }
    record.test_case = within("case", [&] { return case_in(json["case"]); });
    if (json.contains("kind")) record.violation = recorded_failure(json);
    if (json.contains("rate")) record.rate = within("rate", [&] { return rate_from(json["rate"]); });
    record.is_suspect =
        record.violation && record.violation->severity == Severity::defect && is_hit_file(path);
    return record;
  });
}

Case read_case(const std::filesystem::path& path) { return read_case_file(path).test_case; }

}  // namespace ulpfuzz
