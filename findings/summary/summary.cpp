#include "findings/summary/summary.hpp"

#include "findings/finding.hpp"

namespace ulpfuzz {
namespace {

// What this many hits have in common is unlikely to be chance.
constexpr Index kHitsThatShowANeed = 8;

void add_distinct(std::vector<std::string>& all, const std::vector<std::string>& more) {
  for (const std::string& each : more) {
    if (std::ranges::count(all, each) == 0) all.push_back(each);
  }
}

const Traits* known_needs(const FindingSummary& finding) {
  return finding.minimized && finding.minimized->smallest ? &finding.minimized->needs : nullptr;
}

// A lost term is `wrong` on some data, a `spike` on other data, and `nonfinite` if the term was a NaN.
bool depends_on_values(Kind kind) {
  return kind == Kind::wrong || kind == Kind::spike || kind == Kind::nonfinite;
}

bool is_symptom_of(const FindingSummary& lesser, const FindingSummary& graver) {
  if (lesser.target != graver.target || lesser.group() == graver.group()) return false;
  if (lesser.is_outside_entries != graver.is_outside_entries) return false;
  if (!depends_on_values(lesser.kind) || !depends_on_values(graver.kind)) return false;
  const Traits* needs = known_needs(graver);
  const Traits* own = known_needs(lesser);
  if (needs == nullptr && graver.hits < kHitsThatShowANeed) return false;
  if (shares_long_dim(own != nullptr ? *own : lesser.common, needs != nullptr ? *needs : graver.common))
    return true;
  if (needs == nullptr || own == nullptr) return false;
  const auto without_values = [](Traits traits) {
    traits.settings.erase("extreme values");
    return traits;
  };
  const Traits shared = without_values(*needs);
  const Traits other = without_values(*own);
  if (shared == other && !(shared.dims.empty() && shared.settings.empty())) return true;
  // A guess at the cause depends on the values, so it alone does not make another bug.
  const auto is_long = [](const Traits& traits) { return shares_long_dim(traits, traits); };
  return lesser.kind == graver.kind && plain_symptom(lesser.symptom) == plain_symptom(graver.symptom) &&
         shared.settings == other.settings && !is_long(shared) && !is_long(other) &&
         may_be_one_bug(shared, other);
}

void absorb(std::vector<FindingSummary>& all, FindingSummary finding) {
  const auto is_same = [&](const FindingSummary& each) {
    if (each.group() != finding.group() || each.is_outside_entries != finding.is_outside_entries)
      return false;
    const Traits* needs = known_needs(each);
    const Traits* other = known_needs(finding);
    return needs == nullptr || other == nullptr || may_be_one_bug(*needs, *other);
  };
  const auto same = std::ranges::find_if(all, is_same);
  if (same == all.end()) return all.push_back(std::move(finding));
  const auto worth = [](const FindingSummary& each) {
    return std::pair(known_needs(each) != nullptr, each.minimized.has_value());
  };
  if (worth(finding) > worth(*same)) std::swap(*same, finding);
  same->hits += finding.hits;
  same->found_after = std::min(same->found_after, finding.found_after);
  same->common = common_traits(same->common, finding.common);
}

}  // namespace

void TargetSummary::merge(const TargetSummary& other) {
  if (op.empty()) op = other.op;
  if (!environment) environment = other.environment;
  tally.merge(other.tally);
  coverage.merge(other.coverage);
  seconds += other.seconds;
  deaths += other.deaths;
  seconds_lost += other.seconds_lost;
  seconds_compiling += other.seconds_compiling;
  for (const auto& [trigger, count] : other.avoided) avoided[trigger] += count;
  dropped = dropped || other.dropped;
  named = named || other.named;
}

std::string FindingSummary::group() const { return group_of(target, {kind, severity, symptom}); }

Index FindingSummary::all_hits() const {
  Index sum = hits;
  for (const FindingSummary& other : also_seen_as) sum += other.hits;
  return sum;
}

std::map<std::string, TargetSummary> Summary::ops() const {
  std::map<std::string, TargetSummary> sums;
  for (const auto& [name, target] : targets) sums[target.op].merge(target);
  return sums;
}

Tally Summary::total() const {
  Tally sum;
  for (const auto& [name, target] : targets) sum.merge(target.tally);
  return sum;
}

double Summary::seconds_compiling() const {
  double sum = 0;
  for (const auto& [name, target] : targets) sum += target.seconds_compiling;
  return sum;
}

Index Summary::count(Severity severity) const {
  return std::ranges::count(findings, severity, &FindingSummary::severity);
}

std::vector<FindingSummary> folded_findings(std::vector<FindingSummary> findings) {
  std::map<std::string, std::vector<std::size_t>> by_target;
  for (std::size_t i = 0; i < findings.size(); ++i) by_target[findings[i].target].push_back(i);
  std::vector<bool> is_folded(findings.size());
  for (auto& [target, order] : by_target) {
    // Order from the gravest. Errors outside the budget come before those that are only above the typical
    // error, and a shorter symptom comes first because it has no guess at a cause.
    std::ranges::stable_sort(order, {}, [&](std::size_t i) {
      return std::tuple(findings[i].severity, findings[i].kind,
                        findings[i].symptom.starts_with(kAboveTypical), findings[i].symptom.size());
    });
    for (auto lesser = order.begin(); lesser != order.end(); ++lesser) {
      const auto graver = std::find_if(order.begin(), lesser, [&](std::size_t i) {
        const auto explains = [&](const FindingSummary& each) {
          return is_symptom_of(findings[*lesser], each);
        };
        const auto explains_once_minimized = [&](const FindingSummary& each) {
          return known_needs(each) != nullptr && explains(each);
        };
        return !is_folded[i] && findings[*lesser].group() != findings[i].group() &&
               (explains(findings[i]) ||
                std::ranges::any_of(findings[i].also_seen_as, explains_once_minimized));
      });
      if (graver == lesser) continue;
      findings[*graver].also_seen_as.push_back(std::move(findings[*lesser]));
      is_folded[*lesser] = true;
    }
  }
  std::vector<FindingSummary> distinct;
  for (std::size_t i = 0; i < findings.size(); ++i) {
    if (!is_folded[i]) distinct.push_back(std::move(findings[i]));
  }
  return distinct;
}

std::vector<FindingSummary> unfolded_findings(std::vector<FindingSummary> findings) {
  std::vector<FindingSummary> all;
  for (FindingSummary& finding : findings) {
    std::vector<FindingSummary> others;
    others.swap(finding.also_seen_as);
    all.push_back(std::move(finding));
    std::ranges::move(others, std::back_inserter(all));
  }
  return all;
}

Summary combine(std::span<const Summary> runs) {
  if (runs.size() == 1) return runs.front();
  Summary sum{.state = RunState::finished};
  if (!runs.empty()) sum.seed = runs.front().seed;
  std::map<std::string, std::vector<FindingSummary>> findings;
  for (const Summary& run : runs) {
    sum.state = std::min(sum.state, run.state);
    if (sum.failure.empty()) sum.failure = run.failure;
    if (sum.started.empty() || (!run.started.empty() && run.started < sum.started)) sum.started = run.started;
    sum.is_focused = sum.is_focused || run.is_focused;
    add_distinct(sum.value_limits, run.value_limits);
    sum.seconds += run.seconds;
    sum.seconds_minimizing += run.seconds_minimizing;
    sum.restarts += run.restarts;
    sum.seconds_lost += run.seconds_lost;
    sum.resumptions += run.resumptions;
    add_distinct(sum.gpus, run.gpus);
    sum.kernels.insert(run.kernels.begin(), run.kernels.end());
    for (const auto& [name, target] : run.targets) sum.targets[name].merge(target);
    for (const FindingSummary& finding : unfolded_findings(run.findings))
      absorb(findings[finding.group()], finding);
    add_distinct(sum.unconfirmed, run.unconfirmed);
    add_distinct(sum.not_rerun, run.not_rerun);
    add_distinct(sum.errors, run.errors);
    add_distinct(sum.notes, run.notes);
  }
  if (std::ranges::any_of(runs, [](const Summary& run) { return run.value_limits.empty(); }))
    sum.value_limits.clear();
  for (auto& [group, bugs] : findings) std::ranges::move(bugs, std::back_inserter(sum.findings));
  for (std::vector<std::string>* groups : {&sum.unconfirmed, &sum.not_rerun})
    std::erase_if(*groups, [&](const std::string& group) { return findings.contains(group); });
  sum.findings = folded_findings(std::move(sum.findings));
  return sum;
}

}  // namespace ulpfuzz
