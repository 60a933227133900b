#include <fmt/core.h>

#include <utility>

#include "check/residency.hpp"
#include "fuzz/campaign/threads.hpp"
#include "minimize/state_search.hpp"

namespace ulpfuzz {
namespace {

constexpr int kRepeatsForRareDefects = 8;
constexpr Index kPairsOfRunsInACheck = 17;

// Each takes several fresh workers.
constexpr int kStateSearchesPerGroup = 3;

// A worker that is killed, or finds no memory, says nothing of its case.
constexpr int kTriesWhenLost = 3;
constexpr double kPauseWhenLost = 0.5;

// An idle worker holds device memory.
constexpr double kSecondsBeforeResting = 10;

constexpr std::size_t kLongQueue = 20;

const Violation* fatal_violation(const Outcome& outcome) {
  const auto found = std::ranges::find_if(outcome.violations, [](const Violation& violation) {
    return violation.kind == Kind::crash || violation.kind == Kind::hang;
  });
  return found == outcome.violations.end() ? nullptr : &*found;
}

class Triage {
 public:
  Triage(Ledger& ledger, int seat)
      : ledger_(ledger), seat_(seat), desk_(ledger.desks[seat]), checker_(ledger.settings.deadline) {}

  void run() {
    for (double busy_at = 0;;) {
      auto lock = ledger_.lock();
      if (ledger_.is_winding_down()) return;
      if (desk_.is_closed && !std::exchange(has_retried_, true))
        std::ranges::move(desk_.postponed, std::back_inserter(desk_.suspects));
      desk_.is_confirming = !desk_.inquests.empty() || !desk_.suspects.empty();
      if (!desk_.is_confirming) {
        if (desk_.is_closed) return;
        lock.unlock();
        if (monotonic_seconds() > busy_at + kSecondsBeforeResting) {
          checker_.rest();
          spares_.dismiss();
        }
        wait_for(kIdleSeconds);
        continue;
      }
      checker_.expect(desk_.suspects.size() > kLongQueue ? WorkerDemand::one_for_each_failure
                                                         : WorkerDemand::few);
      if (!desk_.inquests.empty()) {
        const Inquest inquest = std::move(desk_.inquests.front());
        desk_.inquests.pop_front();
        lock.unlock();
        hold_inquest(inquest);
        lock.lock();
        if (inquest.violation.kind == Kind::hang) desk_.times_a_hang = false;
      } else {
        const Finding suspect = take_suspect();
        const CaseHistory history = take_history(suspect);
        lock.unlock();
        if (const std::optional<Outcome> outcome = confirm(suspect)) settle(suspect, *outcome, history);
      }
      busy_at = monotonic_seconds();
    }
  }

 private:
  // Defects go before hazards.
  Finding take_suspect() {
    const auto next = std::ranges::min_element(desk_.suspects, {},
                                               [](const Finding& each) { return each.violation.severity; });
    Finding suspect = std::move(*next);
    desk_.suspects.erase(next);
    return suspect;
  }

  CaseHistory take_history(const Finding& suspect) {
    auto kept = desk_.histories.extract(ledger_.casebook.group_name(suspect));
    return kept && kept.mapped().first == suspect.item ? std::move(kept.mapped().second) : CaseHistory{};
  }

  enum class Manner { thoroughly, repeatedly, quickly, for_a_hang };

  Outcome check_once(const Case& item, Manner manner) {
    if (manner == Manner::repeatedly) return checker_.check_repeatedly(item, kRepeatsForRareDefects);
    if (manner == Manner::for_a_hang) return checker_.check_for_a_hang(item);
    return checker_.check(item, manner == Manner::quickly ? Effort::search : Effort::thorough);
  }

  // Nothing if the case could not be run.
  std::optional<Outcome> check(const Case& item, Manner manner) {
    for (int attempt = 0; attempt < kTriesWhenLost; ++attempt) {
      try {
        if (attempt > 0) wait_for(kPauseWhenLost);
        Outcome outcome = check_once(item, manner);
        if (outcome.status != Status::out_of_memory) return outcome;
      } catch (const WorkerLost&) {  // NOLINT(bugprone-empty-catch): it is tried again
      } catch (const EnvironmentError& error) {
        checker_.rest();
        throw_if_interrupted();
        const auto lock = ledger_.lock();
        ledger_.add_error(error.what());
        return Outcome{};
      }
      checker_.rest();
    }
    return std::nullopt;
  }

  // A stray write on another lane can frame a case, so it is believed only when it fails again alone.
  std::optional<Outcome> confirm(const Finding& suspect) {
    auto lock = ledger_.lock();
    const std::string group = ledger_.casebook.group_name(suspect);
    const std::optional<int> tries = ledger_.casebook.start_confirming(suspect, ledger_.elapsed());
    lock.unlock();
    if (!tries) return std::nullopt;
    const bool may_be_rare = *tries > 0 && suspect.violation.severity == Severity::defect;
    std::optional<Outcome> outcome =
        check(suspect.item, suspect.violation.kind == Kind::hang ? Manner::for_a_hang
                            : may_be_rare                        ? Manner::repeatedly
                                                                 : Manner::thoroughly);
    if (!outcome) {
      lock.lock();
      ledger_.casebook.forget_try(group);
      // The group's other cases would fare no better now.
      const auto is_alike = [&](const Finding& each) { return ledger_.casebook.group_name(each) == group; };
      std::erase_if(desk_.suspects, is_alike);
      if (std::ranges::none_of(desk_.postponed, is_alike)) desk_.postponed.push_back(suspect);
    }
    return outcome;
  }

  void record(const Finding& finding) {
    const auto lock = ledger_.lock();
    if (ledger_.casebook.is_news(finding)) ledger_.add_finding(finding, seat_);
  }

  void record(const Case& item, const Outcome& outcome) {
    for (const Violation& violation : outcome.violations) {
      // With its rate, `replay` tries a rare defect often enough before it calls it fixed.
      const bool is_rare =
          checker_.repeats() > 1 && violation.severity == Severity::defect && violation.kind != Kind::hang;
      record({item,
              violation,
              outcome.launches,
              {},
              is_rare ? Rate{1, checker_.repeats() * kPairsOfRunsInACheck} : Rate{}});
    }
  }

  // Records what it finds, and then returns true.
  bool search_for_state(const Case& item, const std::function<std::optional<Finding>(StateSearch&)>& find) {
    if (ledger_.settings.keeps_score) return false;
    try {
      StateSearch search(checker_, item);
      const std::optional<Finding> found = find(search);
      if (found) record(*found);
      return found.has_value();
    } catch (const EnvironmentError&) {
      checker_.rest();
      throw_if_interrupted();
      return false;
    }
  }

  // For a defect whose case passes alone.
  bool is_due_to_state(const Finding& suspect, const CaseHistory& history) {
    auto lock = ledger_.lock();
    const std::string group = ledger_.casebook.group_name(suspect);
    if (ledger_.casebook.is_due_to_state(group)) return true;
    lock.unlock();
    return state_searches_[group]++ < kStateSearchesPerGroup &&
           search_for_state(
               suspect.item, [&](StateSearch& search) { return search.find(suspect.violation, history); });
  }

  void settle(const Finding& suspect, const Outcome& alone, const CaseHistory& history) {
    // Runs that differ may be a right first call and wrong later ones.
    const bool differs = std::ranges::count(alone.violations, Kind::nondeterministic, &Violation::kind) > 0;
    const auto in_repeats = [&](StateSearch& search) {
      return search.find_in_repeats(ledger_.settings.deadline);
    };
    if (differs && alone.has_defect() && search_for_state(suspect.item, in_repeats)) return;
    // A row that is run alone is a later call too.
    const bool rows_differ =
        std::ranges::count(alone.violations, Kind::batch_dependent, &Violation::kind) > 0;
    if (rows_differ && !suspect.item.source.file.empty() &&
        search_for_state(suspect.item, &StateSearch::find_after_twin))
      return;
    record(suspect.item, alone);
    if (suspect.violation.severity == Severity::defect && !alone.has_defect())
      is_due_to_state(suspect, history);
  }

  void hold_inquest(const Inquest& inquest) {
    const Finding first{inquest.items.front(), inquest.violation};
    const double opened = monotonic_seconds();
    // The search waits while a hang is timed, so that must be brief.
    const bool is_hang = first.violation.kind == Kind::hang;
    const auto cost = [&] { return inquest.cost + (is_hang ? monotonic_seconds() - opened : 0); };
    for (const Case& item : inquest.items) {
      const bool is_first = &item == inquest.items.data();
      std::optional<Outcome> outcome = is_first ? confirm(first) : std::nullopt;
      if (!outcome)
        outcome = check(item, !is_hang   ? Manner::thoroughly
                              : is_first ? Manner::for_a_hang
                                         : Manner::quickly);
      if (!outcome) continue;
      record(item, *outcome);
      const Violation* fatal = fatal_violation(*outcome);
      if (fatal == nullptr) continue;
      const auto lock = ledger_.lock();
      // A fault stops every lane, so the first suspect may have been framed.
      if (!is_first || !fatal->same_failure(first.violation)) ledger_.casebook.acquit(first);
      blame(item, *fatal, *outcome, cost());
      return ledger_.close_inquest(inquest);
    }
    const bool keeps_state = is_due_to_state(first, inquest.history);
    const auto lock = ledger_.lock();
    if (keeps_state) {
      blame(first.item, first.violation, {.violations = {first.violation}}, cost());
    } else {
      ++desk_.setbacks;
      ledger_.backoff.note_death(first.item.target, Backoff::Blame::suspected, cost(), ledger_.elapsed());
    }
    ledger_.close_inquest(inquest);
  }

  void blame(const Case& item, const Violation& fatal, const Outcome& outcome, double cost) {
    using enum Backoff::Blame;
    ledger_.listener.on_fatal(item);
    TargetSummary& target = ledger_.summary.targets.at(item.target);
    target.tally.add(outcome);
    target.seconds_lost += cost;
    ++ledger_.runs_done;
    const Finding hit{item, fatal, outcome.launches};
    ledger_.casebook.count_hits(ledger_.casebook.group_name(hit), 0, 1, traits_of(item, outcome.launches));
    ledger_.casebook.measure_hit(hit);
    ++target.deaths;
    // A target whose giants are resting gets one only if the user asks for such sizes.
    const bool only_giants = is_giant(subject_named(item.target), item) &&
                             !ledger_.backoff.spared_giants(ledger_.elapsed()).contains(item.target);
    const bool is_hang = fatal.kind == Kind::hang;
    if (only_giants) {
      ledger_.backoff.note_death_on_giant(item.target, cost, ledger_.elapsed());
    } else {
      const Backoff::Blame blame = ledger_.settings.keeps_score ? for_good : is_hang ? hang : crash;
      ledger_.backoff.note_death(item.target, blame, cost, ledger_.elapsed());
    }
    if (!announced_.emplace(item.target, only_giants).second) return;
    ledger_.log_event(fmt::format("{} {}{} while it does.", item.target, is_hang ? "hangs" : "crashes",
                                  only_giants ? " on giant tensors, and will get fewer and fewer of them"
                                              : ", and will get less and less time"));
  }

  Ledger& ledger_;
  int seat_;
  Desk& desk_;
  SpareWorkers spares_;
  IsolatedChecker checker_;
  bool has_retried_ = false;
  std::map<std::string, int> state_searches_;         // by group
  std::set<std::pair<std::string, bool>> announced_;  // targets that die, and whether on giants
};

}  // namespace

void keep_confirming(Ledger& ledger, int seat) { Triage(ledger, seat).run(); }

}  // namespace ulpfuzz
