#include "fuzz/campaign/finding_store.hpp"

#include <nlohmann/json.hpp>
#include <utility>

#include "check/bound_target.hpp"
#include "findings/campaign_folder.hpp"

namespace ulpfuzz {
namespace {

namespace fs = std::filesystem;

constexpr Index kMostHitFiles = 32;
constexpr std::size_t kMostBugsPerGroup = 4;
constexpr std::size_t kMostStrangersKept = 8;
constexpr int kMostExaminationsPerBug = 2;

// A group gets this many tries alone, and as many strangers examined; and one more of each in every period.
constexpr int kFirstTries = 5;
constexpr double kSecondsPerFurtherTry = 900;

int tries_allowed(double now) { return kFirstTries + static_cast<int>(now / kSecondsPerFurtherTry); }

// The latest first.
std::vector<fs::path> hit_files(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().extension() == ".json") files.push_back(entry.path());
  }
  return latest_first(files);
}

std::string stored_group_name(const KnownFindings& known, const FindingSummary& finding, const Summary& run) {
  if (known.empty()) return finding.group();
  const auto target = run.targets.find(finding.target);
  const Json environment = target != run.targets.end() ? *target->second.environment : Json();
  return hit_group(known, sighting_from_json(*finding.evidence, environment));
}

}  // namespace

void Casebook::Hits::add(Index more, const Traits& traits) {
  common = count == 0 ? traits : common_traits(common, traits);
  count += more;
}

Casebook::Casebook(fs::path folder, const Summary& so_far, KnownFindings known)
    : folder_(std::move(folder)), known_(std::move(known)) {
  std::vector<FindingSummary> findings = unfolded_findings(so_far.findings);
  std::ranges::stable_sort(findings, {}, &FindingSummary::found_after);
  for (const FindingSummary& finding : findings) {
    if (finding.file.empty()) continue;  // it could not be saved, and must be found again
    const std::string name = stored_group_name(known_, finding, so_far);
    Group& group = groups_[name];
    group.hits.resize(group.bugs.size() + 1);
    group.hits.back() = {finding.hits, finding.common};
    if (finding.minimized && finding.minimized->smallest)
      add_needs(name, group.bugs.size(), finding.minimized->needs);
    group.bugs.push_back({finding, bugs_++});
  }
  for (const std::string& name : so_far.unconfirmed) {
    if (!hit_files(folder_ / "hits" / fs::path(name).filename()).empty()) groups_[name].suspects = 1;
  }
}

std::string Casebook::group_name(const Finding& hit) const { return hit_group(known_, hit); }

std::vector<Finding> Casebook::left_over() const {
  std::vector<Finding> suspects;
  for (const auto& [name, group] : groups_) {
    if (!group.bugs.empty()) continue;
    std::vector<fs::path> files = hit_files(folder_ / "hits" / name);
    files.resize(std::min<std::size_t>(files.size(), kFirstTries));
    for (const fs::path& file : files) {
      try {
        const Record record = read_record(file);
        if (record.violation) suspects.push_back({record.item, *record.violation});
      } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the next file will do
      }
    }
  }
  return suspects;
}

void Casebook::count_hits(const std::string& group, std::size_t bug, Index hits, const Traits& common) {
  groups_[group].hits.at(bug).add(hits, common);
}

void Casebook::measure_hit(const Finding& hit) {
  const Sighting sighting = sighting_of(hit);
  const std::string name = hit_group(known_, sighting);
  const std::size_t bug = bug_explaining(name, traits_of(hit.item, hit.launches)).value_or(0);
  const auto kept = std::make_shared<Finding>(hit);
  kept->path.clear();
  groups_[name].hits.at(bug).extremes.add(sighting.culprits.back().found, kept);
}

void Casebook::save_extreme_hits() {
  for (auto& [name, group] : groups_) {
    for (std::size_t i = 0; i < group.bugs.size(); ++i) {
      Bug& bug = group.bugs[i];
      if (bug.summary.file.empty()) continue;
      std::set<fs::path> files;
      for (const ExtremeHits::Hit& hit : group.hits[i].extremes.hits()) {
        if (hit->path.empty()) save_finding(*hit, extreme_hits_folder(folder_, bug.summary.file));
        files.insert(hit->path);
      }
      for (const fs::path& file : std::exchange(bug.saved_hits, files)) {
        if (std::error_code error; !files.contains(file)) fs::remove(file, error);
      }
    }
  }
}

void Casebook::keep_suspect(Finding suspect, int seat) {
  const std::string name = group_name(suspect);
  Group& group = groups_[name];
  ++group.suspects;

  const Traits traits = traits_of(suspect.item, suspect.launches);
  // Where known findings divide a group, they say which hits differ, and a minimised case could change sides.
  const bool is_divided = is_known_group(name) || is_outside_group(name);
  if (!is_divided && !is_explained(name, traits) && !suspect.violation.stage) {
    group.strangers.push_back({suspect, traits, subject_named(suspect.item.target).cost(suspect.item), seat});
    if (group.strangers.size() > kMostStrangersKept) group.strangers.erase(group.strangers.begin());
  }

  const fs::path folder = folder_ / "hits" / name;
  if (!group.files_kept) group.files_kept = std::ssize(hit_files(folder));
  // Each run keeps its first, which may be the only one that still fails.
  if ((*group.files_kept)++ < kMostHitFiles || group.suspects == 1) save_finding(suspect, folder);
}

bool Casebook::is_news(const Finding& suspect) const {
  const Violation& violation = suspect.violation;
  const std::string name = group_name(suspect);
  const auto found = groups_.find(name);
  if (found == groups_.end() || found->second.bugs.empty()) return true;
  const Group& group = found->second;
  const auto is_new = [&](const Launch& launch) { return !group.kernels.contains(launch.kernel); };
  return violation.severity == Severity::defect && violation.worst && !violation.stage &&
         group.bugs.size() < kMostBugsPerGroup && group.outputs.size() == group.bugs.size() &&
         !group.outputs.contains(violation.operand) && std::ranges::any_of(suspect.launches, is_new) &&
         !is_explained(name, traits_of(suspect.item, suspect.launches));
}

std::optional<int> Casebook::start_confirming(const Finding& suspect, double now) {
  Group& group = groups_[group_name(suspect)];
  if (!is_news(suspect) || group.tries >= tries_allowed(now)) return std::nullopt;
  return group.tries++;
}

bool Casebook::is_due_to_state(const std::string& group) const {
  const auto shows_state = [&](const Bug& bug) {
    return group.starts_with(bug.summary.target + ".") && bug.summary.evidence->contains(kEarlierCalls);
  };
  return std::ranges::any_of(groups_, [&](const auto& each) {
    return !is_known_group(each.first) && std::ranges::any_of(each.second.bugs, shows_state);
  });
}

void Casebook::acquit(const Finding& suspect) {
  Group& group = groups_[group_name(suspect)];
  --group.suspects;
  std::erase_if(group.strangers, [&](const Stranger& each) { return each.finding.item == suspect.item; });
}

std::size_t Casebook::add_bug(const Finding& finding, int seat, double now) {
  const Violation& violation = finding.violation;
  const std::string name = group_name(finding);
  Group& group = groups_[name];
  Json evidence = summary_json(finding);
  evidence.erase("path");
  group.bugs.push_back({{.target = finding.item.target,
                         .kind = violation.kind,
                         .severity = violation.severity,
                         .symptom = violation.symptom,
                         .file = finding.path.filename(),
                         .evidence = std::make_shared<const Json>(std::move(evidence)),
                         .hits = 1,
                         .found_after = now,
                         .common = traits_of(finding.item, finding.launches),
                         .is_outside_entries = is_outside_group(name)},
                        bugs_++,
                        seat});
  group.hits.resize(group.bugs.size());
  // An earlier run in this folder may have found the same case, with another version of the kernel.
  if (std::error_code error; !finding.path.empty())
    fs::remove_all(extreme_hits_folder(folder_, finding.path), error);
  measure_hit(finding);
  group.outputs.insert(violation.operand);
  for (const Launch& launch : finding.launches) group.kernels.insert(launch.kernel);
  return group.bugs.size() - 1;
}

std::optional<std::size_t> Casebook::bug_explaining(const std::string& group, const Traits& traits) const {
  const auto found = std::ranges::find_if(
      needs_, [&](const BugNeeds& each) { return each.group == group && meets(traits, each.needs); });
  return found == needs_.end() ? std::nullopt : std::optional(found->bug);
}

bool Casebook::is_explained(const std::string& group, const Traits& traits) const {
  return bug_explaining(group, traits).has_value();
}

void Casebook::add_needs(const std::string& group, std::size_t bug, const Traits& needs) {
  needs_.push_back({group, bug, needs});
  std::erase_if(groups_[group].strangers, [&](const Stranger& each) { return meets(each.traits, needs); });
  if (bug == 0) return;
  // Until now, the hits of this bug were kept with the group's first.
  for (const ExtremeHits::Hit& hit : std::exchange(groups_[group].hits.front().extremes, {}).hits())
    measure_hit(*hit);
}

std::optional<Examination> Casebook::next_bug(Severity severity, bool hangs_too) {
  // One of each target comes before any target's second, which is often another symptom of the same bug.
  std::map<std::string, int> examined;
  std::vector<std::pair<std::string, std::size_t>> waiting;
  for (const auto& [name, group] : groups_) {
    for (std::size_t i = 0; i < group.bugs.size(); ++i) {
      const auto& [finding, order, seat, examinations, saved_hits] = group.bugs[i];
      if (finding.minimized || examinations > 0) ++examined[finding.target];
      if (finding.severity == severity && !finding.minimized && !finding.file.empty() &&
          examinations < kMostExaminationsPerBug && (hangs_too || finding.kind != Kind::hang))
        waiting.emplace_back(name, i);
    }
  }
  const auto first = std::ranges::min_element(waiting, {}, [&](const auto& each) {
    const Bug& bug = groups_[each.first].bugs[each.second];
    // Each step in shrinking a crash or a hang costs a worker.
    const bool is_fatal = bug.summary.kind == Kind::crash || bug.summary.kind == Kind::hang;
    return std::tuple(bug.examinations, examined[bug.summary.target], is_fatal, bug.order);
  });
  if (first == waiting.end()) return std::nullopt;
  Bug& bug = groups_[first->first].bugs[first->second];
  ++bug.examinations;
  return Examination{first->first, first->second, {folder_ / "findings" / bug.summary.file}, bug.seat};
}

std::optional<Examination> Casebook::next_stranger(double now) {
  std::vector<std::string> waiting;
  for (const auto& [name, group] : groups_) {
    const bool can_compare = std::ranges::count(needs_, name, &BugNeeds::group) > 0;
    if (can_compare && !group.strangers.empty() && group.bugs.size() < kMostBugsPerGroup &&
        group.bugs.front().summary.severity == Severity::defect &&
        group.strangers_examined < tries_allowed(now))
      waiting.push_back(name);
  }
  const auto name = std::ranges::min_element(
      waiting, {}, [&](const std::string& each) { return groups_[each].strangers_examined; });
  if (name == waiting.end()) return std::nullopt;
  Group& group = groups_[*name];
  ++group.strangers_examined;
  const auto cheapest = std::ranges::min_element(group.strangers, {}, &Stranger::cost);
  Examination next{
      *name, std::nullopt, {{}, cheapest->finding.item, cheapest->finding.violation}, cheapest->seat};
  group.strangers.erase(cheapest);
  return next;
}

std::optional<Examination> Casebook::next_examination(bool has_time_to_spare, double now) {
  std::optional<Examination> next = next_bug(Severity::defect, has_time_to_spare);
  if (!next && has_time_to_spare) next = next_stranger(now);
  if (!next && has_time_to_spare) next = next_bug(Severity::hazard, true);
  return next;
}

bool Casebook::is_new_bug(const std::string& group, const Traits& needs) {
  const auto same = std::ranges::find_if(
      needs_, [&](const BugNeeds& each) { return each.group == group && may_be_one_bug(needs, each.needs); });
  if (same == needs_.end()) return true;
  if (!is_explained(group, needs)) add_needs(group, same->bug, needs);
  return false;
}

void Casebook::set_minimized(const std::string& group, std::size_t bug, Minimized minimized) {
  groups_[group].bugs.at(bug).summary.minimized = std::move(minimized);
}

void Casebook::fill_in(Summary& summary) const {
  std::vector<FindingSummary> findings(bugs_);
  for (const auto& [name, group] : groups_) {
    if (group.bugs.empty() && group.suspects > 0 && !is_due_to_state(name))
      summary.unconfirmed.push_back(name);
    for (std::size_t i = 0; i < group.bugs.size(); ++i) {
      FindingSummary& finding = findings[group.bugs[i].order] = group.bugs[i].summary;
      if (group.hits[i].count == 0) continue;
      finding.hits = group.hits[i].count;
      finding.common = group.hits[i].common;
    }
  }
  summary.findings = folded_findings(std::move(findings));
}

}  // namespace ulpfuzz
