#include "fuzz/search/opening.hpp"
#include "check/residency.hpp"

namespace ulpfuzz {
namespace {

// The share of the search that opening cases get: until each plan has run once, and after that.
constexpr double kFirstRoundShare = 0.5;
constexpr double kLaterRoundsShare = 0.1;

constexpr double kSecondsOfHeadStart = 0.25;

// The first round is spread over at most this many runs of each target. With a time limit as well, it is
// spread over fewer, since the run may end long before --runs is reached.
constexpr double kMostRunsOfFirstRound = 10'000;
constexpr double kRunsOfAHurriedRound = 1000;

// With --runs, all targets together get the budget of this many. Otherwise the opening cases of many targets
// would take far longer than the runs that were asked for.
constexpr double kTargetsWithAWholeBudget = 4;
constexpr double kCostOfAUsualRun = 0.5e6;

constexpr Index kMostCasesInTurn = 32;

// A costlier case is judged on every core.
constexpr double kMostCostSideBySide = 0.5e9;

}  // namespace

double OpeningSchedule::Entry::rounds_done() const {
  if (!plan) return 0;
  return plan->size() == 0 ? HUGE_VAL : static_cast<double>(taken) / static_cast<double>(plan->size());
}

OpeningSchedule::OpeningSchedule(const std::vector<const Harness*>& harnesses, Settings settings)
    : settings_(std::move(settings)) {
  for (const Harness* harness : harnesses) {
    const Index taken = settings_.taken[harness->target().name];
    entries_.push_back({harness, taken, taken});
  }
}

bool OpeningSchedule::is_due(const Entry& entry, const Spent& by_search) const {
  if (entry.rounds_done() >= 1)
    return entry.plan.value().size() > 0 && seconds_spent_ < kLaterRoundsShare * by_search.seconds;
  // Among a few targets, one that starts slowly must not leave another with no case at all.
  if (entry.taken == 0 && static_cast<double>(entries_.size()) <= kTargetsWithAWholeBudget) return true;
  if (settings_.heeds_clock)
    return seconds_spent_ <= kFirstRoundShare * by_search.seconds + kSecondsOfHeadStart;
  // The essential cases go first, since one batch of random cases could use up all the runs.
  if (!entry.plan || entry.taken < entry.plan->essentials()) return true;
  const double most = settings_.has_time_limit ? kRunsOfAHurriedRound : kMostRunsOfFirstRound;
  const double runs_of_round =
      std::min(kFirstRoundShare * settings_.runs, most) * static_cast<double>(entries_.size());
  return static_cast<double>(entry.taken - entry.taken_before) * runs_of_round <=
         static_cast<double>(by_search.runs * entry.plan->size());
}

std::optional<OpeningSchedule::Turn> OpeningSchedule::take_turn(
    const Spent& by_search, const std::function<Index(const Harness&)>& room) {
  Entry* entry = nullptr;
  for (Entry& each : entries_) {
    if ((entry == nullptr || each.rounds_done() < entry->rounds_done()) && is_due(each, by_search) &&
        room(*each.harness) > 0)
      entry = &each;
  }
  if (entry == nullptr) return std::nullopt;
  const Harness& harness = *entry->harness;
  Turn turn{&harness, {}, entry->taken};
  if (!entry->plan) {
    OpeningBudget budget = opening_budget(harness, settings_.runs, settings_.core_seconds);
    if (!settings_.heeds_clock) {
      const double shared = budget.cost * kTargetsWithAWholeBudget / static_cast<double>(entries_.size());
      budget.cost = std::min(budget.cost, std::max(shared, settings_.runs * kCostOfAUsualRun));
    }
    entry->plan.emplace(harness, budget, settings_.seed);
    return turn;
  }
  const OpeningPlan& plan = *entry->plan;
  const Index end =
      turn.taken < plan.essentials() ? plan.essentials() : (turn.taken / plan.size() + 1) * plan.size();
  const Index most_steps = std::clamp<Index>(room(harness), 1, kMostCasesInTurn);
  while (turn.taken < std::min(end, entry->taken + most_steps)) {
    std::optional<Case> test_case = plan.make(turn.taken);
    const bool is_costly =
        test_case &&
        large_case_cost(harness, *test_case) * screen_speed_up(harness, *test_case) > kMostCostSideBySide;
    if (is_costly && !turn.cases.empty()) break;
    ++turn.taken;
    if (test_case) turn.cases.push_back(std::move(*test_case));
    if (is_costly) break;
  }
  entry->taken = turn.taken;
  // An empty turn is charged too, or a target that takes none of the cases would be asked for ever.
  constexpr double kSecondsOfAnEmptyTurn = 0.01;
  if (turn.cases.empty() && entry->rounds_done() >= 1) seconds_spent_ += kSecondsOfAnEmptyTurn;
  return turn;
}

std::vector<Case> OpeningSchedule::look_ahead(const Harness& harness, Index steps) {
  Entry& entry = *std::ranges::find(entries_, &harness, &Entry::harness);
  std::vector<Case> cases;
  if (!entry.plan || entry.plan->size() == 0) return cases;
  for (entry.looked_at = std::max(entry.looked_at, entry.taken); entry.looked_at < entry.taken + steps;) {
    if (std::optional<Case> test_case = entry.plan->make(entry.looked_at++))
      cases.push_back(std::move(*test_case));
  }
  return cases;
}

}  // namespace ulpfuzz
