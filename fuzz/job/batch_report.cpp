#include "fuzz/job/batch_report.hpp"

#include "findings/finding.hpp"
#include "findings/summary/size_classes.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kSuspectsSentAtOnce = 32;
constexpr double kSecondsBetweenLaterSuspects = 20;

}  // namespace

void BatchReporter::learn_needs(const std::vector<BugNeeds>& needs) {
  std::map<std::string, std::vector<BugNeeds>> by_group;
  for (const BugNeeds& each : needs) by_group[each.group].push_back(each);
  const std::scoped_lock lock(mutex_);
  for (auto& [name, learnt] : by_group) {
    Group& group = groups_[name];
    if (group.needs != learnt) group.sent = 0;
    group.needs = std::move(learnt);
  }
}

void BatchReporter::send_suspects(const Case& test_case, const Outcome& outcome) {
  for (std::size_t i = 0; i < outcome.violations.size(); ++i) {
    const FindingFacts hit = facts_of_finding({test_case, outcome.violations[i], outcome.launches});
    const std::string name = hit_group(known_, hit);
    const std::scoped_lock lock(mutex_);
    Group& group = groups_[name];
    const std::optional<std::size_t> bug =
        group.needs.empty() ? std::nullopt
                            : bug_explaining(group.needs, name, traits_of(test_case, outcome.launches));
    const bool is_extreme = group.extremes[bug.value_or(0)].add(hit.calls.back().found);
    const double now = monotonic_seconds();
    const bool has_sent_enough =
        group.sent >= kSuspectsSentAtOnce && now < group.last_sent + kSecondsBetweenLaterSuspects;
    if (!is_extreme && (has_sent_enough || bug)) continue;
    ++group.sent;
    group.last_sent = now;
    channel_.send(SuspectFound{test_case, outcome, i});
  }
}

Index BatchReporter::send_progress(std::span<const Trial> trials, std::string_view size,
                                   SearchProgress progress) {
  progress.target = trials.front().test_case.target;
  Index new_groups = 0;
  std::map<std::pair<std::string, std::size_t>, std::pair<Index, Traits>> hits;
  const std::scoped_lock lock(mutex_);
  for (const auto& [test_case, cost, outcome] : trials) {
    if (!outcome) continue;
    progress.tally.add(*outcome);
    progress.coverage.add(test_case, *outcome,
                          size.empty() ? name_of(classify(harness_for(test_case.target), test_case)) : size);
    if (outcome->status == Status::out_of_memory) progress.starvation = outcome->reason;
    for (const Launch& launch : outcome->launches) {
      const std::uint64_t hash = hash_text(launch.kernel);
      if (kernels_.insert(hash).second) progress.kernels.push_back(hash);
    }
    if (outcome->violations.empty()) continue;
    const Traits traits = traits_of(test_case, outcome->launches);
    for (const Violation& violation : outcome->violations) {
      const std::string name = hit_group(known_, Finding{test_case, violation, outcome->launches});
      Group& group = groups_[name];
      if (!std::exchange(group.counted, true)) ++new_groups;
      auto& [count, common] = hits[{name, bug_explaining(group.needs, name, traits).value_or(0)}];
      common = count++ == 0 ? traits : common_traits(common, traits);
    }
  }
  for (const auto& [where, seen] : hits)
    progress.hits.push_back({where.first, where.second, seen.first, seen.second});
  channel_.send(progress);
  return new_groups;
}

}  // namespace ulpfuzz
