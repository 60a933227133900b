#include "fuzz/check/finding.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/case_json.hpp"
#include "core/files.hpp"
#include "core/random.hpp"
#include "fuzz/check/environment.hpp"
#include "fuzz/check/subject.hpp"

namespace ulpfuzz {
namespace {

Json evidence_json(const Finding& finding) {
  Json json{{"target", finding.item.target}};
  json.update(to_json(finding.violation));
  json["case"] = to_json(finding.item);
  json["kernels"] = to_json(finding.launches);
  return json;
}

}  // namespace

std::string group_of(const std::string& target, const Violation& violation) {
  return fmt::format("{}.{}.{}{}", target, name_of(violation.kind), violation.symptom,
                     violation.severity == Severity::hazard ? ".hazard" : "");
}

void save_finding(Finding& finding, const std::filesystem::path& folder) {
  Json json{{"format", kFileFormat}};
  json.update(evidence_json(finding));
  json["environment"] = environment_json(subject_named(finding.item.target).target());
  const std::uint64_t hash = hash_text(compact_text(json["case"]) + compact_text(json["environment"]));
  const auto path =
      folder / fmt::format("{}.{:08x}.json", group_of(finding.item.target, finding.violation), hash >> 32);
  // A case with many listed values must stay under the limit for reading it back.
  const std::string text = readable_text(json);
  write_file_atomically(path, std::ssize(text) <= kLargestJsonFile ? text : compact_text(json));
  finding.path = path;
}

Json summary_json(const Finding& finding) {
  Json json = evidence_json(finding);
  json["path"] = finding.path.string();
  return json;
}

Case read_case_file(const std::filesystem::path& path) {
  return within(path.string(), [&] {
    const Json json = read_json_file(path);
    check_file_format(json);
    if (!json.contains("case")) return case_from_json(json);
    return within("case", [&] { return case_from_json(json["case"]); });
  });
}

}  // namespace ulpfuzz
