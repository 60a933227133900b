#include "report/bug.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/case_json.hpp"
#include "core/files.hpp"
#include "core/json_shape.hpp"
#include "core/quantity.hpp"
#include "findings/finding.hpp"
#include "report/document.hpp"

namespace ulpfuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostValuesListed = 8;

std::string words_of(const Json& object);

// NOLINTNEXTLINE(misc-no-recursion)
std::string field_text(const Json& value) {
  if (value.is_string()) return value;
  if (value.is_number_float()) return fmt::format("{}", value.get<double>());
  if (value.is_array() && value.size() > kMostValuesListed) return counted(std::ssize(value), "listed value");
  if (!value.is_object()) return compact_text(value);
  // A recipe or a layout, which its first field names.
  for (const char* name : {"recipe", "order"}) {
    if (!value.contains(name)) continue;
    Json rest = value;
    rest.erase(name);
    return field_text(value[name]) + (rest.empty() ? "" : "(" + words_of(rest) + ")");
  }
  return words_of(value);
}

// NOLINTNEXTLINE(misc-no-recursion)
std::string words_of(const Json& object) {
  std::vector<std::string> words;
  for (const auto& [name, value] : object_from(object).items()) {
    words.push_back(name + "=" +
                    (value.is_number_integer() ? with_commas(value.get<Index>()) : field_text(value)));
  }
  return fmt::format("{}", fmt::join(words, " "));
}

// A Case gives every operand values, though they mean nothing for one that is only written.
std::set<std::string> operands_not_read(const Json& finding) {
  std::set<std::string> names;
  for (const Json& name : finding.value("outputs", Json::array())) names.insert(text_from(name));
  Json test_case = finding.at("case");
  try {
    const Op& op = find_op(test_case.value("op", ""));
    Case parsed = op.default_case();
    test_case.erase("options");
    apply_json(test_case, parsed);
    for (int operand = 0; operand < op.operand_count(); ++operand) {
      if (!is_read(op.access(parsed, operand))) names.insert(parsed.operands[operand].name);
    }
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): a pipeline, a user's op, or a later one
  }
  return names;
}

std::string operand_text(const Json& operand, bool with_values) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : operand.items()) {
    if (name == "overrides") {
      parts.push_back(counted(std::ssize(value), "override"));
    } else if (name != "values" || with_values) {
      parts.push_back(field_text(value));
    }
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

void add_case_lines(const Json& finding, Facts& lines) {
  const std::set<std::string> not_read = operands_not_read(finding);
  for (const auto& [name, value] : finding.at("case").items()) {
    if (name == "format" || name == "target" || name == "op" || value.empty()) continue;
    if (name != "operands") {
      lines.push_back({name, field_text(value)});
      continue;
    }
    for (const auto& [operand, fields] : object_from(value).items()) {
      if (!fields.is_null()) lines.push_back({operand, operand_text(fields, !not_read.contains(operand))});
    }
  }
}

std::string value_text(double value) {
  const auto narrow = static_cast<float>(value);
  return narrow == value ? fmt::format("{}", narrow) : fmt::format("{}", value);
}

void add_failure_lines(const Violation& violation, Facts& lines) {
  if (const auto& worst = violation.worst) {
    const bool between_runs = worst->expected_text.empty();
    lines.push_back({between_runs ? "first" : "worst",
                     fmt::format("{}{} = {}, {} {}", violation.operand, describe_coordinates(worst->at),
                                 value_text(worst->got), between_runs ? "but in another run" : "true value",
                                 between_runs ? value_text(worst->expected) : worst->expected_text)});
    const bool is_spike = violation.kind == Kind::spike;
    const bool is_in_budget = is_spike || is_above_typical(violation);
    if (!between_runs && std::isfinite(worst->got) && std::isfinite(worst->expected)) {
      lines.push_back(
          {"error",
           fmt::format("{} ULP against a {} of {}{}", number_text(worst->error_ulp),
                       is_spike ? "spike threshold" : (is_in_budget ? "typical-error limit" : "budget"),
                       number_text(is_in_budget ? worst->spike_ulp : worst->budget_ulp),
                       worst->exact_data ? " (these data sum exactly in any order)" : "")});
    }
  }
  if (violation.bad_elements > 0) {
    lines.push_back({"bad", fmt::format("{} of {}: {}", with_commas(violation.bad_elements),
                                        counted(violation.elements, "element"), violation.where)});
  }
}

Evidence unchecked_evidence(const Json& json) {
  const Json& test_case = object_from(json.at("case"));
  const Json* target = find_field(test_case, "target");
  if (target == nullptr) throw InputError("its case names no target");
  // Reading a stage would load its target. A finding that a person typed may have no summary.
  Json failure = json;
  failure.erase("stage");
  if (!json.contains("summary")) failure["summary"] = json.at("symptom");
  Evidence evidence{.target = text_from(*target),
                    .violation = violation_from_json(failure),
                    .environment = flat_facts(json.value("environment", Json::object())),
                    .case_text = readable_text(test_case),
                    .case_hash = case_hash(test_case)};
  Facts& lines = evidence.description;
  add_case_lines(json, lines);
  if (json.contains("stage")) {
    const Json& stage = json["stage"];
    lines.push_back({"stage", fmt::format("{} in step {}, on {}", field_text(stage.at("name")),
                                          field_text(stage.at("step")), field_text(stage.at("target")))});
  }
  add_failure_lines(evidence.violation, lines);
  if (json.contains(kEarlierCalls)) lines.push_back({"state", kFailsAfterEarlierCalls});
  if (json.contains("rate")) {
    lines.push_back(
        {"rate", fmt::format("fails in {} of {}", with_commas(count_from(json["rate"].at("hits"))),
                             counted(count_from(json["rate"].at("tries")), "check"))});
  }
  for (const Json& launch : json.value("stage", json).value("kernels", Json::array()))
    evidence.kernels.push_back(text_from(launch.at("name")));
  return evidence;
}

// A link could put any file of this machine into a report that is then sent on.
bool is_plain_file(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(fs::symlink_status(path, error));
}

}  // namespace

std::string Evidence::group() const { return group_of(target, violation); }

bool is_finding(const Json& json) { return json.contains("case") && json.contains("kind"); }

bool is_repro_folder(const fs::path& folder) {
  std::error_code error;
  return fs::exists(folder / "finding.json", error) && fs::exists(folder / "case.json", error);
}

Evidence evidence_from_json(const Json& json) {
  check_file_format(json);
  if (!is_finding(json)) throw InputError("it is not a finding");
  return refusing_bad_shapes([&] { return unchecked_evidence(json); });
}

Evidence read_evidence(const fs::path& file) {
  Evidence evidence = within(file.string(), [&] { return evidence_from_json(read_json_file(file)); });
  evidence.path = file;
  return evidence;
}

Shrunk read_repro_folder(const fs::path& folder) {
  Shrunk shrunk{folder, read_evidence(folder / "finding.json")};
  if (const fs::path file = folder / kReproDetailsFile; is_plain_file(file)) {
    shrunk.details = within(file.string(), [&] {
      return refusing_bad_shapes([&] { return repro_details_from_json(read_json_file(file)); });
    });
  }
  for (const char* name : {"repro.cu", "repro.cpp", "repro.py"}) {
    const fs::path file = folder / name;
    if (!is_plain_file(file)) continue;
    shrunk.program = name;
    shrunk.source = within(file.string(), [&] { return read_file(file, kLargestJsonFile); });
  }
  return shrunk;
}

Facts flat_facts(const Json& environment) {
  Facts facts;
  const auto add = [&](const std::string& name, const Json& value) {
    if (std::string text = field_text(value); !text.empty()) facts.push_back({name, std::move(text)});
  };
  for (const auto& [name, value] : object_from(environment).items()) {
    if (!value.is_object()) add(name, value);
    if (!value.is_object()) continue;
    for (const auto& field : value.items()) add(name + "." + field.key(), field.value());
  }
  return facts;
}

void attach_repros(std::vector<Bug>& from, std::vector<Bug>& to) {
  // An older folder does not say which case it was made of, so the first of its group stands in.
  std::map<std::string, Bug*> findings;
  for (Bug& bug : to) {
    if (!bug.found) continue;
    findings.try_emplace(bug.found->group(), &bug);
    findings.try_emplace(bug.found->case_hash + std::string(name_of(bug.found->violation.kind)), &bug);
  }
  for (Bug& bug : from) {
    if (bug.found) continue;
    const auto& [folder, smallest, details, program, source] = *bug.shrunk;
    const auto finding = findings.find(
        details ? details->original_hash + std::string(name_of(smallest.violation.kind)) : smallest.group());
    if (finding == findings.end() || (!details && finding->second->shrunk)) continue;
    finding->second->shrunk = std::exchange(bug.shrunk, std::nullopt);
  }
  std::erase_if(from, [](const Bug& bug) { return !bug.found && !bug.shrunk; });
}

}  // namespace ulpfuzz
