#include "findings/known/finding_facts.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "check/environment.hpp"
#include "check/harness.hpp"
#include "core/case_json.hpp"
#include "core/names.hpp"
#include "core/quantity.hpp"
#include "findings/campaign_folder.hpp"
#include "findings/repro_details.hpp"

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

// Reads the operands with no op, since that of a user's file would have to be loaded.
bool has_extreme_values(const Json& test_case) {
  Case shell;
  each_member(test_case, "operands", [&](const std::string& name, const Json& /*operand*/) {
    shell.operands.push_back({.name = name});
  });
  if (shell.operands.empty()) shell.operands.emplace_back();
  Json fields = Json::object();
  for (const char* name : {"values", "operands"}) {
    if (test_case.contains(name)) fields[name] = test_case[name];
  }
  apply_json(fields, shell);
  return std::ranges::any_of(shell.operands, may_be_extreme);
}

CaseFacts facts_of(const Json& json, const Json& environment) {
  const Json& test_case = field_or_null(json, "case");
  CaseFacts facts = environment_facts(environment);
  facts.op = within("case", [&] { return text_or_empty(test_case, "op"); });
  for (const char* group : {"dims", "attributes"}) {
    each_member(test_case, group, [&](const std::string& name, const Json& value) {
      facts.numbers[group + ("." + name)] = real_from(value);
    });
  }
  each_member(json, "defaults", [&](const std::string& name, const Json& value) {
    facts.numbers["defaults." + name] = real_from(value);
  });
  each_member(test_case, "options", [&](const std::string& name, const Json& value) {
    facts.words["options." + name] = {value.is_string() ? text_from(value) : compact_text(value)};
  });
  // As a person may type it, in a case whose target is not here to fill in the operands.
  if (const std::string dtype = text_or_empty(test_case, "dtype"); !dtype.empty())
    facts.words["dtype"] = {dtype.substr(0, dtype.find(','))};
  each_member(test_case, "operands", [&](const std::string& name, const Json& operand) {
    if (operand.is_null()) return;
    facts.words["operand"].push_back(name);
    facts.words.try_emplace("dtype", std::vector{text_or_empty(operand, "dtype")});
    add_layout_words(field_or_null(operand, "layout"), facts.words["layout"]);
  });
  facts.words["values"] = {within("case", [&] { return has_extreme_values(test_case); }) ? "extreme"
                                                                                         : "ordinary"};
  each_member(json, "kernels", [&](const std::string& /*position*/, const Json& launch) {
    facts.words["kernel"].push_back(text_or_empty(launch, "name"));
  });
  return facts;
}

FailingCall failing_call_of(const Json& json, const Json& environment) {
  CaseFacts facts = facts_of(json, environment);
  FailingCall call{folded(text_or_empty(field_or_null(json, "case"), "target")),
                   text_or_empty(json, "symptom"), std::move(facts)};
  if (call.target.empty() || call.symptom.empty()) throw InputError("it has no target or no symptom");
  return call;
}

// What a lost NaN or a stray write leaves behind is no measure of anything.
bool has_error_size(Kind kind) {
  return kind == Kind::wrong || kind == Kind::spike || kind == Kind::nondeterministic ||
         kind == Kind::batch_dependent;
}

void add_worst_element(const Json& worst, Kind kind, CaseFacts& facts) {
  const auto real = [&](const char* name) {
    const Json& value = field_or_null(worst, name);
    return value.is_null() ? 0 : within(name, [&] { return real_from(value); });
  };
  facts.numbers["worst.got"] = real("got");
  facts.numbers["worst.expected"] = real("expected");
  if (!has_error_size(kind)) return;
  double absolute = std::fabs(real("got") - real("expected"));
  if (std::isnan(absolute)) absolute = std::numeric_limits<double>::infinity();
  // The true value is stored as a double, which hides an error in the last bit of an f64.
  if (absolute > 0) facts.numbers["error.absolute"] = absolute;
  if (absolute > 0)
    facts.numbers["error.relative"] =
        std::isinf(absolute) ? absolute : absolute / std::fabs(real("expected"));
  // Two runs that differ have no true value, and no budget.
  const double ulps = real("error_ulp");
  if (!(ulps > 0)) return;
  facts.numbers["error.ulp"] = ulps;
  // `allowed` is the limit that failed, which may be far below the budget. But it includes the rounding of
  // the wrong value itself, and so grows with a gross error.
  const auto ratio = [](double error, double limit) { return limit > 0 ? error / limit : 0; };
  const double times = std::max(ratio(absolute, real("allowed")), ratio(ulps, real("budget_ulp")));
  if (times > 0) facts.numbers["error.times_allowed"] = times;
}

fs::path kept_or_duplicate(const fs::path& folder, const fs::path& part) {
  std::error_code error;
  const fs::path duplicate = folder / kDuplicatesFolder / part;
  return !fs::exists(folder / part, error) && fs::exists(duplicate, error) ? duplicate : folder / part;
}

void add_minimized(const fs::path& file, const Json& environment, FindingFacts& failure) {
  try {
    FailingCall smallest = failing_call_of(read_json_file(file), environment);
    for (FailingCall& call : failure.calls) {
      if (call.target == smallest.target) call.minimized = smallest.found;
    }
  } catch (const InputError&) {
    failure.needs = {};  // someone has tidied the repro away
  }
}

std::set<Index> sizes_in(const Json& probe, const char* name) {
  std::set<Index> sizes;
  each_member(probe, name, [&](const std::string& /*position*/, const Json& size) {
    sizes.insert(parse_count(text_from(size)));
  });
  return sizes;
}

// None if the file is gone, or is from before probes were stored.
Probes read_probes(const fs::path& details, const CaseFacts& facts) {
  Probes probes;
  try {
    each_member(read_json_file(details), "probes", [&](const std::string& name, const Json& probe) {
      if (facts.numbers.contains("dims." + name))
        probes.dims[name] = {sizes_in(probe, "fails"), sizes_in(probe, "passes")};
      if (name == "values")
        probes.fails_on_any_values =
            !field_or_null(probe, "fails").empty() && field_or_null(probe, "passes").empty();
    });
  } catch (const InputError&) {
    return {};
  }
  return probes;
}

// Release 0.1.0 stored only the first hits of each group. They serve where they can be of no other finding or
// run.
fs::path hits_folder(const StoredRun& run, const FindingSummary& finding,
                     std::span<const FindingSummary> findings) {
  fs::path folder = extreme_hits_folder(run.folder, finding.file);
  if (std::error_code error; fs::exists(folder, error)) return folder;
  const bool is_alone = std::ranges::count(findings, finding.group(), &FindingSummary::group) == 1 &&
                        summary_files(run.folder).size() == 1;
  return is_alone ? run.folder / "hits" / fs::path(finding.group()).filename() : folder;
}

void add_hits(const fs::path& folder, const Json& environment, FindingFacts& failure) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().extension() != ".json") continue;
    try {
      FindingFacts hit = facts_from_json(read_json_file(entry.path()), environment);
      hit.path = entry.path();
      if (hit.group() == failure.group()) failure.hits.push_back(std::move(hit));
    } catch (const InputError& fault) {
      // A campaign that is still running may have replaced it.
      if (fs::exists(entry.path(), error)) throw InputError(entry.path().string() + ": " + fault.what());
    }
  }
  std::ranges::sort(failure.hits, {}, &FindingFacts::path);
}

std::optional<FindingFacts> facts_in_campaign(const fs::path& file) {
  const std::optional<fs::path> campaign = campaign_of(file);
  if (!campaign) return std::nullopt;
  for (const fs::path& summary : summary_files(*campaign)) {
    for (FindingFacts& failure : facts_of_run({*campaign, read_summary(summary)}, file.filename())) {
      failure.path = file;
      return failure;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<double> CaseFacts::error(const std::string& measure) const {
  const auto found = numbers.find("error." + measure);
  return found == numbers.end() ? std::nullopt : std::optional(found->second);
}

CaseFacts environment_facts(const Json& environment) {
  CaseFacts facts;
  if (environment.is_null()) return facts;
  facts.words["library"] = split(text_or_empty(environment, "libraries"), ',');
  if (environment.contains("gpu")) facts.words["gpu"] = {text_or_empty(environment, "gpu")};
  return facts;
}

std::string FindingFacts::group() const {
  return group_of(calls.front().target, {kind, severity, calls.front().symptom});
}

Index FindingFacts::hits_seen() const {
  const auto is_among_first = [](const FindingFacts& hit) {
    return hit.path.parent_path().parent_path().filename() == "hits";
  };
  return std::ranges::all_of(hits, is_among_first) ? std::max<Index>(std::ssize(hits), 1) : rate.hits;
}

std::vector<CaseFacts> FindingFacts::failing_cases() const {
  std::vector<CaseFacts> cases{calls.back().found};
  for (const FindingFacts& hit : hits) {
    if (hit.calls.back().target == calls.back().target) cases.push_back(hit.calls.back().found);
  }
  return cases;
}

FindingFacts facts_from_json(const Json& finding, const Json& environment) {
  if (field_or_null(finding, "kind").is_null() || field_or_null(finding, "case").is_null())
    throw InputError("it is not a finding");
  FindingFacts failure{parse_kind(text_or_empty(finding, "kind")),
                       parse_severity(text_or_empty(finding, "severity")),
                       text_or_empty(finding, "summary"),
                       {failing_call_of(finding, environment)}};
  if (finding.contains("stage"))
    failure.calls.push_back(within("stage", [&] { return failing_call_of(finding["stage"], environment); }));
  if (const Json& worst = field_or_null(finding, "worst"); !worst.is_null()) {
    for (FailingCall& call : failure.calls)
      within("worst", [&] { add_worst_element(worst, failure.kind, call.found); });
  }
  return failure;
}

FindingFacts facts_of_finding(const Finding& finding) {
  FindingFacts failure = facts_from_json(summary_json(finding), environment_of(finding));
  failure.path = finding.path;
  return failure;
}

std::vector<FindingFacts> facts_of_run(const StoredRun& run, const fs::path& only) {
  std::vector<FindingFacts> failures;
  const std::vector<FindingSummary> findings = unfolded_findings(run.summary.findings);
  for (const FindingSummary& finding : findings) {
    if (!only.empty() && only != finding.file) continue;
    const auto target = run.summary.targets.find(finding.target);
    const bool is_listed = target != run.summary.targets.end();
    const Json environment = is_listed ? *target->second.environment : Json();
    const fs::path file = fs::path("findings") / finding.file;
    FindingFacts failure =
        within((run.folder / file).string(), [&] { return facts_from_json(*finding.evidence, environment); });
    failure.path = kept_or_duplicate(run.folder, file);
    failure.duplicate = failure.path != run.folder / file;
    if (is_listed) failure.rate = {finding.hits, target->second.tally.cases, run.summary.is_focused};
    if (!finding.file.empty()) add_hits(hits_folder(run, finding, findings), environment, failure);
    if (finding.minimized && finding.minimized->smallest) {
      failure.needs = finding.minimized->needs;
      const fs::path repro = kept_or_duplicate(run.folder, fs::path("repros") / finding.minimized->folder);
      add_minimized(repro / "finding.json", environment, failure);
      failure.probes = read_probes(repro / kReproDetailsFile, failure.calls.back().found);
    }
    failures.push_back(std::move(failure));
  }
  return failures;
}

FindingFacts read_facts(const fs::path& file) {
  FindingFacts alone = within(file.string(), [&] {
    const Json json = read_json_file(file);
    check_file_format(json);
    return facts_from_json(json, field_or_null(json, "environment"));
  });
  alone.path = file;
  return facts_in_campaign(file).value_or(alone);
}

std::optional<fs::path> campaign_of(const fs::path& file) {
  const fs::path folder = fs::absolute(file).lexically_normal().parent_path();
  if (folder.filename() != "findings") return std::nullopt;
  fs::path campaign = folder.parent_path();
  if (campaign.filename() == kDuplicatesFolder && summary_files(campaign).empty())
    campaign = campaign.parent_path();
  return summary_files(campaign).empty() ? std::nullopt : std::optional(campaign);
}

FindingFacts facts_of_replay(const Finding& finding) {
  FindingFacts failure = facts_of_finding(finding);
  const std::optional<FindingFacts> stored = facts_in_campaign(finding.path);
  if (!stored || stored->group() != failure.group()) return failure;
  failure.rate = stored->rate;
  for (FailingCall& call : failure.calls) {
    const auto same = std::ranges::find(stored->calls, call.target, &FailingCall::target);
    if (same == stored->calls.end() || !same->minimized) continue;
    call.minimized = same->minimized;
    // The libraries and the GPU are those of now.
    for (const char* name : {"library", "gpu"}) {
      if (call.found.words.contains(name)) call.minimized->words[name] = call.found.words[name];
    }
  }
  return failure;
}

}  // namespace ulpfuzz
