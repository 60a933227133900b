#include "findings/known/review.hpp"

#include <fmt/core.h>

#include "core/quantity.hpp"
#include "kernels/runtime/catalog.hpp"
#include "kernels/runtime/sources.hpp"

namespace ulpfuzz {
namespace {

// An entry has gone when the search should have met it this often, and did not.
constexpr Index kHitsExpectedBeforeGone = 10;
constexpr Index kFewestCasesBeforeGone = 100;

const Condition* condition_named(const KnownFinding& entry, std::string_view name) {
  const auto found = std::ranges::find(entry.conditions, name, &Condition::name);
  return found == entry.conditions.end() ? nullptr : &*found;
}

// What the runs judged of each of the entry's targets, with the libraries and the GPU that it asks for.
std::map<std::string, TargetSummary> searched_for(const KnownFinding& entry, std::span<const StoredRun> runs,
                                                  std::string& other_environment) {
  std::map<std::string, TargetSummary> searched;
  for (const StoredRun& run : runs) {
    for (const auto& [name, target] : run.summary.targets) {
      if (!fits_any(entry.targets, name)) continue;
      const CaseFacts facts = environment_facts(*target.environment);
      std::string miss;
      for (const Condition* condition : {condition_named(entry, "library"), condition_named(entry, "gpu")}) {
        if (condition != nullptr && !condition->holds(facts)) miss = condition->describe_miss(facts);
      }
      if (miss.empty()) searched[name].merge(target);
      if (!miss.empty()) other_environment = miss;
    }
  }
  return searched;
}

// A target that the entry names and the search left out. Empty if there is none.
std::string unsearched_target(const KnownFinding& entry,
                              const std::map<std::string, TargetSummary>& searched) {
  for (const std::string& glob : entry.targets) {
    if (searched.contains(glob)) continue;
    if (names_a_file(glob)) return glob;
    try {
      for (const Target* target : match_targets(glob)) {
        if (!searched.contains(target->name)) return target->name;
      }
    } catch (const std::runtime_error&) {
      if (std::ranges::none_of(searched, [&](const auto& each) { return fits_any({glob}, each.first); }))
        return glob;
    }
  }
  return "";
}

std::string why_unsure_of(const KnownFinding& entry, const std::string& name, const TargetSummary& target) {
  const Index needed = std::max(kFewestCasesBeforeGone, kHitsExpectedBeforeGone * entry.one_in);
  if (target.dropped) return name + " was left out for crashing or hanging";
  if (!target.avoided.empty())
    return fmt::format("the search avoided cases of {} with {}", name, target.avoided.begin()->first);
  if (target.tally.cases < needed) {
    return fmt::format("{} of {} judged, and it takes {}", counted(target.tally.cases, "case"), name,
                       with_commas(needed));
  }
  if (target.tally.accuracy.all_undecided()) return "every element of " + name + " was undecided";
  const Condition* dtype = condition_named(entry, "dtype");
  const auto is_wanted = [&](const auto& each) { return fits_any(dtype->typed, each.first); };
  if (dtype != nullptr && !target.coverage.dtypes.empty() &&
      std::ranges::none_of(target.coverage.dtypes, is_wanted))
    return fmt::format("no case of {} had its dtype", name);
  return "";
}

bool may_be_unconfirmed(const KnownFinding& entry, const std::string& target, const Summary& run) {
  return std::ranges::any_of(entry.kinds, [&](Kind kind) {
    const std::string start = fmt::format("{}.{}.", target, name_of(kind));
    return std::ranges::any_of(run.unconfirmed,
                               [&](const std::string& group) { return group.starts_with(start); });
  });
}

ReviewedEntry review_entry(const KnownFinding& entry, std::span<const FindingFacts> failures,
                           std::span<const StoredRun> runs) {
  const FindingFacts* similar = nullptr;
  for (const FindingFacts& failure : failures) {
    const Fit fit = entry.fit(failure);
    const auto is_covered = [&](const FindingFacts& hit) { return entry.fit(hit).covers(); };
    if (fit.covers() || std::ranges::any_of(failure.hits, is_covered)) return {&entry, EntryStatus::seen};
    if (fit.same_failure) similar = &failure;
  }
  std::string other_environment;
  const std::map<std::string, TargetSummary> searched = searched_for(entry, runs, other_environment);
  if (searched.empty())
    return {&entry, EntryStatus::not_searched,
            other_environment.empty() ? "its target was not searched" : other_environment};

  const auto unsure = [&](const std::string& why) { return ReviewedEntry{&entry, EntryStatus::unsure, why}; };
  if (similar != nullptr) return unsure("its hits may have been counted with " + similar->path.string());
  Index cases = 0;
  for (const auto& [name, target] : searched) {
    if (const std::string why = why_unsure_of(entry, name, target); !why.empty()) return unsure(why);
    for (const StoredRun& run : runs) {
      if (!run.summary.value_limits.empty() && run.summary.targets.contains(name))
        return unsure("the search kept to " + run.summary.value_limits.front());
      if (may_be_unconfirmed(entry, name, run.summary))
        return unsure(name + " had a suspect that was not confirmed");
    }
    cases += target.tally.cases;
  }
  if (const std::string name = unsearched_target(entry, searched); !name.empty())
    return unsure(name + " was not searched");
  return {&entry, EntryStatus::gone, "not seen in " + counted(cases, "case")};
}

void note_miss(const KnownFinding& entry, const std::string& what, std::string miss,
               ReviewedFinding& finding) {
  finding.near_miss = fmt::format("entry {} does not cover {}: {}", entry.number, what, miss);
  finding.miss = std::move(miss);
}

// Of the entries that cover the hit, the one that allows the highest rate. Null if there is none.
const KnownFinding* widest_covering(const KnownFindings& known, const FindingFacts& hit,
                                    const std::string& what, ReviewedFinding& finding) {
  const KnownFinding* widest = nullptr;
  for (const KnownFinding& entry : known) {
    if (entry.fit(hit).covers() && (widest == nullptr || entry.max_rate > widest->max_rate)) widest = &entry;
  }
  for (const KnownFinding& entry : known) {
    if (widest != nullptr || !finding.miss.empty()) break;
    if (const Fit fit = entry.fit(hit); fit.same_failure) note_miss(entry, what, fit.miss, finding);
  }
  return widest;
}

bool is_wholly_covered(const KnownFindings& known, const FindingFacts& failure, ReviewedFinding& finding) {
  const KnownFinding* own = widest_covering(known, failure, "it", finding);
  if (own == nullptr) return false;
  std::set<const KnownFinding*> covering{own};
  for (const FindingFacts& hit : failure.hits) {
    const std::string what = "its hit " + hit.path.string();
    const KnownFinding* entry = widest_covering(known, hit, what, finding);
    if (entry == nullptr && finding.miss.empty()) note_miss(*own, what, "another stage is at fault", finding);
    if (entry == nullptr) return false;
    covering.insert(entry);
  }
  double max_rate = 0;
  for (const KnownFinding* entry : covering) max_rate += entry->max_rate;
  const std::string excess = rate_excess(max_rate, failure.rate);
  if (!excess.empty()) note_miss(*own, "it", excess, finding);
  return excess.empty();
}

}  // namespace

Index Review::count_new(Severity severity) const {
  return std::ranges::count_if(findings, [&](const ReviewedFinding& each) {
    return each.entry == nullptr && each.failure.severity == severity;
  });
}

ReviewedFinding review_finding(const KnownFindings& known, FindingFacts failure) {
  ReviewedFinding finding;
  if (is_wholly_covered(known, failure, finding)) finding.entry = find_known(known, failure);
  finding.failure = std::move(failure);
  return finding;
}

Review review_runs(const KnownFindings& known, std::span<const StoredRun> runs) {
  std::vector<FindingFacts> failures;
  for (const StoredRun& run : runs) std::ranges::move(facts_of_run(run), std::back_inserter(failures));
  std::ranges::stable_sort(failures, {}, &FindingFacts::duplicate);

  Review review;
  std::set<std::pair<std::string, const KnownFinding*>> listed;  // by path, and by group
  for (const FindingFacts& failure : failures) {
    ReviewedFinding finding = review_finding(known, failure);
    const bool is_new_file = listed.emplace(failure.path, finding.entry).second;
    const bool is_new_group = listed.emplace(failure.group(), finding.entry).second;
    if (failure.duplicate ? is_new_group : is_new_file) review.findings.push_back(std::move(finding));
  }
  for (const KnownFinding& entry : known) review.entries.push_back(review_entry(entry, failures, runs));
  return review;
}

}  // namespace ulpfuzz
