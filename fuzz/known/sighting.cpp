#include "fuzz/known/sighting.hpp"

#include <nlohmann/json.hpp>

#include "core/case_json.hpp"
#include "core/names.hpp"
#include "fuzz/check/environment.hpp"
#include "fuzz/check/subject.hpp"
#include "fuzz/cluster/merge.hpp"

namespace ulpfuzz {
namespace {

namespace fs = std::filesystem;

const Json& field_or_null(const Json& object, const char* name) {
  static const Json missing;
  return object_from(object).contains(name) ? object[name] : missing;
}

std::string text_or_empty(const Json& object, const char* name) {
  const Json& value = field_or_null(object, name);
  return value.is_null() ? "" : within(name, [&] { return text_from(value); });
}

template <class Visit>
void each_member(const Json& object, const char* name, Visit visit) {
  const Json& members = field_or_null(object, name);
  within(name, [&] {
    for (const auto& member : members.items()) visit(member.key(), member.value());
  });
}

void add_layout_words(const Json& layout, std::vector<std::string>& words) {
  const auto add = [&](const std::string& word) {
    if (std::ranges::count(words, word) == 0) words.push_back(word);
  };
  for (const auto& field : layout.items()) {
    const std::string word = field.value().is_string() ? text_from(field.value()) : field.key();
    add(word);
    if (word != name_of(Order::row) && word != "offset") add("strided");
  }
}

CaseFacts facts_of(const Json& call, const Json& environment) {
  const Json& item = field_or_null(call, "case");
  CaseFacts facts = environment_facts(environment);
  facts.op = within("case", [&] { return text_or_empty(item, "op"); });
  for (const char* group : {"dims", "attributes"}) {
    each_member(item, group, [&](const std::string& name, const Json& value) {
      facts.numbers[group + ("." + name)] = real_from(value);
    });
  }
  each_member(call, "defaults", [&](const std::string& name, const Json& value) {
    facts.numbers["defaults." + name] = real_from(value);
  });
  each_member(item, "options", [&](const std::string& name, const Json& value) {
    facts.words["options." + name] = {value.is_string() ? text_from(value) : compact_text(value)};
  });
  // As a person may type it, in a case whose target is not here to fill in the operands.
  if (const std::string dtype = text_or_empty(item, "dtype"); !dtype.empty())
    facts.words["dtype"] = {dtype.substr(0, dtype.find(','))};
  each_member(item, "operands", [&](const std::string& /*name*/, const Json& operand) {
    if (operand.is_null()) return;
    facts.words.try_emplace("dtype", std::vector{text_or_empty(operand, "dtype")});
    add_layout_words(field_or_null(operand, "layout"), facts.words["layout"]);
  });
  each_member(call, "kernels", [&](const std::string& /*position*/, const Json& launch) {
    facts.words["kernel"].push_back(text_or_empty(launch, "name"));
  });
  return facts;
}

Culprit culprit_of(const Json& call, const Json& environment) {
  CaseFacts facts = facts_of(call, environment);
  Culprit culprit{folded(text_or_empty(field_or_null(call, "case"), "target")),
                  text_or_empty(call, "symptom"), std::move(facts)};
  if (culprit.target.empty() || culprit.symptom.empty()) throw InputError("it has no target or no symptom");
  return culprit;
}

fs::path kept_or_duplicate(const fs::path& folder, const fs::path& part) {
  std::error_code error;
  const fs::path duplicate = folder / kDuplicatesFolder / part;
  return !fs::exists(folder / part, error) && fs::exists(duplicate, error) ? duplicate : folder / part;
}

void add_minimized(const fs::path& file, const Json& environment, Sighting& sighting) {
  try {
    Culprit smallest = culprit_of(read_json_file(file), environment);
    for (Culprit& culprit : sighting.culprits) {
      if (culprit.target == smallest.target) culprit.minimized = smallest.found;
    }
  } catch (const InputError&) {
    sighting.needs = {};  // someone has tidied the repro away
  }
}

std::optional<Sighting> sighting_in_campaign(const fs::path& file) {
  const std::optional<fs::path> campaign = campaign_of(file);
  if (!campaign) return std::nullopt;
  for (const fs::path& summary : summary_files(*campaign)) {
    for (Sighting& sighting : sightings_of({*campaign, read_summary(summary)})) {
      if (sighting.path.filename() != file.filename()) continue;
      sighting.path = file;
      return sighting;
    }
  }
  return std::nullopt;
}

}  // namespace

CaseFacts environment_facts(const Json& environment) {
  CaseFacts facts;
  if (environment.is_null()) return facts;
  facts.words["library"] = split(text_or_empty(environment, "libraries"), ',');
  if (environment.contains("gpu")) facts.words["gpu"] = {text_or_empty(environment, "gpu")};
  return facts;
}

std::string Sighting::group() const {
  return group_of(culprits.front().target, {kind, severity, culprits.front().symptom});
}

Sighting sighting_from_json(const Json& finding, const Json& environment) {
  if (field_or_null(finding, "kind").is_null() || field_or_null(finding, "case").is_null())
    throw InputError("it is not a finding");
  Sighting sighting{parse_kind(text_or_empty(finding, "kind")),
                    parse_severity(text_or_empty(finding, "severity")),
                    text_or_empty(finding, "summary"),
                    {culprit_of(finding, environment)}};
  if (finding.contains("stage"))
    sighting.culprits.push_back(within("stage", [&] { return culprit_of(finding["stage"], environment); }));
  return sighting;
}

Sighting sighting_of(const Finding& finding) {
  Sighting sighting = sighting_from_json(summary_json(finding),
                                         environment_json(subject_named(finding.item.target).target()));
  sighting.path = finding.path;
  return sighting;
}

std::vector<Sighting> sightings_of(const StoredRun& run) {
  std::vector<Sighting> sightings;
  for (const FindingSummary& finding : unfolded_findings(run.summary.findings)) {
    const auto target = run.summary.targets.find(finding.target);
    const bool is_listed = target != run.summary.targets.end();
    const Json environment = is_listed ? *target->second.environment : Json();
    const fs::path file = fs::path("findings") / finding.file;
    Sighting sighting = within((run.folder / file).string(),
                               [&] { return sighting_from_json(*finding.evidence, environment); });
    sighting.path = kept_or_duplicate(run.folder, file);
    sighting.duplicate = sighting.path != run.folder / file;
    if (is_listed) sighting.one_in = target->second.tally.cases / std::max<Index>(finding.hits, 1);
    if (finding.minimized && finding.minimized->smallest) {
      sighting.needs = finding.minimized->needs;
      add_minimized(
          kept_or_duplicate(run.folder, fs::path("repros") / finding.minimized->folder) / "finding.json",
          environment, sighting);
    }
    sightings.push_back(std::move(sighting));
  }
  return sightings;
}

Sighting read_sighting(const fs::path& file) {
  Sighting alone = within(file.string(), [&] {
    Json json = read_json_file(file);
    check_file_format(json);
    try {
      if (json.contains("case")) json["case"] = to_json(case_from_json(json["case"]));
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
      // Its target is another machine's. Only a case that a person typed needed the defaults.
    }
    return sighting_from_json(json, field_or_null(json, "environment"));
  });
  alone.path = file;
  return sighting_in_campaign(file).value_or(alone);
}

std::optional<fs::path> campaign_of(const fs::path& file) {
  const fs::path folder = fs::absolute(file).lexically_normal().parent_path();
  if (folder.filename() != "findings") return std::nullopt;
  fs::path campaign = folder.parent_path();
  if (campaign.filename() == kDuplicatesFolder && summary_files(campaign).empty())
    campaign = campaign.parent_path();
  return summary_files(campaign).empty() ? std::nullopt : std::optional(campaign);
}

Sighting replayed_sighting(const Finding& finding) {
  Sighting sighting = sighting_of(finding);
  const std::optional<Sighting> stored = sighting_in_campaign(finding.path);
  if (!stored || stored->group() != sighting.group()) return sighting;
  for (Culprit& culprit : sighting.culprits) {
    const auto same = std::ranges::find(stored->culprits, culprit.target, &Culprit::target);
    if (same == stored->culprits.end() || !same->minimized) continue;
    culprit.minimized = same->minimized;
    // The libraries and the GPU are those of now.
    for (const char* name : {"library", "gpu"}) {
      if (culprit.found.words.contains(name)) culprit.minimized->words[name] = culprit.found.words[name];
    }
  }
  return sighting;
}

}  // namespace ulpfuzz
