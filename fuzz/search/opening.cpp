#include "fuzz/search/opening.hpp"

namespace ulpfuzz {
namespace {

// Of the search, until every plan has been gone through once, and after that.
constexpr double kFirstRoundShare = 0.5;
constexpr double kLaterRoundsShare = 0.1;

constexpr double kSecondsOfHeadStart = 0.25;

constexpr Index kMostCasesInTurn = 32;

// A costlier case is judged on every core.
constexpr double kMostCostSideBySide = 0.5e9;

}  // namespace

double OpeningSchedule::Entry::rounds_done() const {
  if (!plan) return 0;
  return plan->size() == 0 ? HUGE_VAL : static_cast<double>(taken) / static_cast<double>(plan->size());
}

OpeningSchedule::OpeningSchedule(const std::vector<const Subject*>& subjects, Settings settings)
    : settings_(std::move(settings)) {
  for (const Subject* subject : subjects)
    entries_.push_back({subject, settings_.taken[subject->target().name]});
}

bool OpeningSchedule::is_due(const Entry& entry, const Spent& by_search) const {
  if (entry.rounds_done() >= 1)
    return entry.plan.value().size() > 0 && spent_.seconds < kLaterRoundsShare * by_search.seconds;
  if (settings_.heeds_clock)
    return spent_.seconds <= kFirstRoundShare * by_search.seconds + kSecondsOfHeadStart;
  // One batch of random cases can use up all the runs.
  return !entry.plan || entry.taken < entry.plan->essentials() ||
         static_cast<double>(spent_.runs) <= kFirstRoundShare * static_cast<double>(by_search.runs);
}

std::optional<OpeningSchedule::Turn> OpeningSchedule::take_turn(
    const Spent& by_search, const std::function<bool(const Subject&)>& rests) {
  Entry* entry = nullptr;
  for (Entry& each : entries_) {
    if (!rests(*each.subject) && (entry == nullptr || each.rounds_done() < entry->rounds_done()) &&
        is_due(each, by_search))
      entry = &each;
  }
  if (entry == nullptr) return std::nullopt;
  const Subject& subject = *entry->subject;
  Turn turn{&subject, {}, entry->taken};
  if (!entry->plan) {
    entry->plan.emplace(subject, opening_budget(subject, settings_.runs, settings_.core_seconds),
                        settings_.seed);
    return turn;
  }
  const OpeningPlan& plan = *entry->plan;
  const Index end =
      turn.taken < plan.essentials() ? plan.essentials() : (turn.taken / plan.size() + 1) * plan.size();
  while (turn.taken < std::min(end, entry->taken + kMostCasesInTurn)) {
    std::optional<Case> item = plan.make(turn.taken);
    const bool is_costly = item && large_case_cost(subject, *item) > kMostCostSideBySide;
    if (is_costly && !turn.items.empty()) break;
    ++turn.taken;
    if (item) turn.items.push_back(std::move(*item));
    if (is_costly) break;
  }
  entry->taken = turn.taken;
  // Or a target that takes none of them would be asked for ever.
  constexpr double kSecondsOfAnEmptyTurn = 0.01;
  if (turn.items.empty() && entry->rounds_done() >= 1) spent_.seconds += kSecondsOfAnEmptyTurn;
  return turn;
}

void OpeningSchedule::charge(const Spent& turn) {
  spent_.seconds += turn.seconds;
  spent_.runs += turn.runs;
}

}  // namespace ulpfuzz
