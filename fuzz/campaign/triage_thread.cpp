#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "check/residency.hpp"
#include "fuzz/campaign/threads.hpp"
#include "fuzz/campaign/trigger_search.hpp"
#include "fuzz/search/focus.hpp"
#include "minimize/state_search.hpp"

namespace ulpfuzz {
namespace {

constexpr int kRepeatsForRareDefects = 8;
constexpr int kMostChecksForAHang = 128;
constexpr Index kPairsOfRunsInACheck = 17;

// A search for state between calls is costly, as it takes several fresh workers.
constexpr int kStateSearchesPerGroup = 3;

// A search for a trigger that finds none has cost a worker, and for a hang a deadline too.
constexpr int kVainTriggerSearches = 4;

// A worker that is killed, or finds no memory, says nothing of its case.
constexpr int kTriesWhenLost = 3;
constexpr double kPauseWhenLost = 0.5;

// An idle worker holds device memory.
constexpr double kSecondsBeforeResting = 10;

constexpr std::size_t kLongQueue = 20;

constexpr double kCheapCase = 5e6;  // modelled nanoseconds

// In the moving average of the time that one takes.
constexpr double kWeightOfARerun = 0.3;

class Triage {
 public:
  Triage(CampaignState& campaign, int slot, const std::stop_token& stop)
      : campaign_(campaign),
        slot_(slot),
        queue_(campaign.queues[slot]),
        workers_(worker_settings(campaign.settings, slot, stop), true) {}

  void run() {
    for (double busy_at = 0;;) {
      auto lock = campaign_.lock();
      if (campaign_.is_winding_down()) return;
      if (queue_.is_closed && !std::exchange(has_retried_, true))
        std::ranges::move(queue_.postponed, std::back_inserter(queue_.suspects));
      queue_.is_confirming = !queue_.crashes.empty() || !queue_.suspects.empty();
      if (!queue_.is_confirming) {
        if (queue_.is_closed) return;
        lock.unlock();
        if (monotonic_seconds() > busy_at + kSecondsBeforeResting) {
          checker_.rest();
          workers_.dismiss_spares();
        }
        wait_for(kIdleSeconds, workers_.settings().stop);
        continue;
      }
      const bool has_many = queue_.suspects.size() > kLongQueue || campaign_.seconds_to_spare() < 0;
      checker_.expect(has_many ? WorkerDemand::one_for_each_failure : WorkerDemand::few);
      if (!queue_.crashes.empty()) {
        const CrashTriage crash = std::move(queue_.crashes.front());
        queue_.crashes.pop_front();
        lock.unlock();
        triage_crash(crash);
        lock.lock();
        if (crash.violation.kind == Kind::hang) queue_.times_a_hang = false;
      } else {
        const WaitingSuspect suspect = take_suspect();
        const CaseHistory history = take_history(suspect);
        lock.unlock();
        triage_suspect(suspect, history);
      }
      busy_at = monotonic_seconds();
    }
  }

 private:
  bool has_history(const WaitingSuspect& suspect) const {
    const auto kept = queue_.histories.find(suspect.group);
    return kept != queue_.histories.end() && kept->second.first == suspect.finding.test_case;
  }

  // The gravest goes first. Against the clock, a group's first rerun is of a cheap case if it has one; later
  // ones go by their order, and so begin with the suspect whose history is kept.
  WaitingSuspect take_suspect() {
    const bool is_timed = campaign_.settings.seconds < kNoTimeLimit;
    const auto next = std::ranges::min_element(queue_.suspects, {}, [&](const WaitingSuspect& each) {
      const auto [is_known, is_faulty, tries] =
          campaign_.store.rank_of(each.group, each.finding.test_case.target);
      const Violation& violation = each.finding.violation;
      return std::tuple(violation.severity, is_known, violation.harm(), is_faulty, tries,
                        std::max(kCheapCase, is_timed && tries == 0 ? each.cost : 0));
    });
    WaitingSuspect suspect = std::move(*next);
    queue_.suspects.erase(next);
    return suspect;
  }

  CaseHistory take_history(const WaitingSuspect& suspect) {
    return has_history(suspect) ? std::move(queue_.histories.extract(suspect.group).mapped().second)
                                : CaseHistory{};
  }

  void triage_suspect(const WaitingSuspect& suspect, const CaseHistory& history) {
    const double began = monotonic_seconds();
    std::optional<Outcome> outcome;
    try {
      outcome = confirm(suspect);
      if (!outcome) return;
      record_rerun(suspect.finding, *outcome, history);
    } catch (const Interrupted&) {
      if (!outcome && checker_.lapse()) outcome = checker_.lapse()->outcome;
      if (outcome) keep_other_defects(suspect.finding, *outcome);
      throw;
    }
    const auto lock = campaign_.lock();
    campaign_.store.finish_confirming(suspect.group);
    queue_.seconds_to_confirm =
        std::lerp(queue_.seconds_to_confirm, monotonic_seconds() - began, kWeightOfARerun);
  }

  // A rerun may show more than the search saw, which must not be lost when the run ends before it is
  // recorded.
  void keep_other_defects(const Finding& suspect, const Outcome& outcome) {
    const auto lock = campaign_.lock();
    for (const Violation& violation : outcome.violations) {
      if (violation.severity == Severity::defect && !violation.same_failure(suspect.violation))
        campaign_.add_suspect(
            workers_.settings().with_environment({suspect.test_case, violation, outcome.launches}), slot_);
    }
  }

  enum class CheckMode { thoroughly, repeatedly, quickly, for_a_hang };

  Outcome check_once(const Case& test_case, CheckMode mode) {
    if (mode == CheckMode::repeatedly)
      return checker_.check_repeatedly(test_case, Effort::thorough, kRepeatsForRareDefects);
    // These take about one deadline in all, so a call that is only slow costs no more than one that never
    // ends.
    if (mode == CheckMode::for_a_hang)
      return checker_.check_repeatedly(test_case, Effort::search, kMostChecksForAHang,
                                       campaign_.settings.deadline);
    return checker_.check(test_case, mode == CheckMode::quickly ? Effort::search : Effort::thorough);
  }

  // Nothing if the case could not be run.
  std::optional<Outcome> check(const Case& test_case, CheckMode mode) {
    for (int attempt = 0; attempt < kTriesWhenLost; ++attempt) {
      try {
        if (attempt > 0) wait_for(kPauseWhenLost, workers_.settings().stop);
        Outcome outcome = check_once(test_case, mode);
        if (outcome.status != Status::out_of_memory) return outcome;
      } catch (const WorkerLost&) {  // NOLINT(bugprone-empty-catch): it is tried again
      } catch (const EnvironmentError& error) {
        checker_.rest();
        throw_if_interrupted(workers_.settings().stop);
        const auto lock = campaign_.lock();
        campaign_.add_error(error.what());
        return Outcome{};
      }
      checker_.rest();
    }
    return std::nullopt;
  }

  // A stray write on another lane can make a sound case fail, so a failure counts only if it recurs alone.
  std::optional<Outcome> confirm(const WaitingSuspect& waiting) {
    const Finding& suspect = waiting.finding;
    const std::string& group = waiting.group;
    auto lock = campaign_.lock();
    const std::optional<int> tries = campaign_.store.start_confirming(suspect, campaign_.elapsed());
    lock.unlock();
    if (!tries) return std::nullopt;
    checker_.look_for(suspect.violation);
    const bool may_be_rare = *tries > 0 && suspect.violation.severity == Severity::defect;
    std::optional<Outcome> outcome =
        check(suspect.test_case, suspect.violation.kind == Kind::hang ? CheckMode::for_a_hang
                                 : may_be_rare                        ? CheckMode::repeatedly
                                                                      : CheckMode::thoroughly);
    if (!outcome) {
      lock.lock();
      campaign_.store.forget_try(group);
      // The group's other cases would fare no better now.
      const auto is_alike = [&](const WaitingSuspect& each) { return each.group == group; };
      std::erase_if(queue_.suspects, is_alike);
      if (std::ranges::none_of(queue_.postponed, is_alike)) queue_.postponed.push_back(waiting);
    }
    return outcome;
  }

  void record(const Finding& found) {
    const Finding finding = workers_.settings().with_environment(found);
    const auto lock = campaign_.lock();
    if (campaign_.store.is_news(finding)) campaign_.add_finding(finding, slot_);
  }

  void record(const Case& test_case, const Outcome& outcome) {
    for (const Violation& violation : outcome.violations) {
      // With its rate, `replay` tries a rare defect often enough before it calls it fixed.
      const bool is_rare =
          checker_.repeats() > 1 && violation.severity == Severity::defect && violation.kind != Kind::hang;
      record({test_case,
              violation,
              outcome.launches,
              {},
              is_rare ? Rate{1, checker_.repeats() * kPairsOfRunsInACheck} : Rate{}});
    }
  }

  // Looks for a failure that is due to state between calls. If it finds one, records it and returns true.
  bool search_for_state(const Case& test_case,
                        const std::function<std::optional<Finding>(StateSearch&)>& find) {
    try {
      StateSearch search(checker_, test_case);
      const std::optional<Finding> found = find(search);
      if (found) record(*found);
      return found.has_value();
    } catch (const EnvironmentError&) {
      checker_.rest();
      throw_if_interrupted(workers_.settings().stop);
      return false;
    }
  }

  // Whether earlier calls explain a defect whose case passes alone.
  bool is_due_to_state(const Finding& suspect, const CaseHistory& history) {
    auto lock = campaign_.lock();
    const std::string group = campaign_.store.group_name(suspect);
    if (campaign_.store.is_due_to_state(group)) return true;
    lock.unlock();
    return state_searches_[group]++ < kStateSearchesPerGroup &&
           search_for_state(
               suspect.test_case,
               [&](StateSearch& search) { return search.find(suspect.violation, history); });
  }

  void record_rerun(const Finding& suspect, const Outcome& alone, const CaseHistory& history) {
    // What looks like nondeterminism may be state: a first call that is right, and later ones that are wrong.
    const bool differs = std::ranges::count(alone.violations, Kind::nondeterministic, &Violation::kind) > 0;
    if (differs && alone.has_defect() && search_for_state(suspect.test_case, &StateSearch::find_in_repeats))
      return;
    // So may what looks like dependence on the batch, since the single row runs in a later call.
    const bool rows_differ =
        std::ranges::count(alone.violations, Kind::batch_dependent, &Violation::kind) > 0;
    if (rows_differ && !suspect.test_case.source.file.empty() &&
        search_for_state(suspect.test_case, &StateSearch::find_after_twin))
      return;
    record(suspect.test_case, alone);
    if (suspect.violation.severity == Severity::defect && !alone.has_defect())
      is_due_to_state(suspect, history);
  }

  void triage_crash(const CrashTriage& crash) {
    checker_.look_for(std::nullopt);  // on a GPU, the fault may have been another lane's
    auto lock = campaign_.lock();
    const WaitingSuspect first =
        campaign_.as_waiting(workers_.settings().with_environment({crash.cases.front(), crash.violation}));
    // Timing a hang that cannot miss its deadline before the run ends would only hold up other suspects.
    if (crash.violation.kind == Kind::hang &&
        monotonic_seconds() + campaign_.settings.deadline > campaign_.stops_at()) {
      campaign_.backoff.note_death(crash.cases.front().target, Backoff::Blame::suspected, crash.cost,
                                   campaign_.elapsed());
    } else {
      lock.unlock();
      find_case_at_fault(crash, first);
      lock.lock();
      campaign_.store.finish_confirming(first.group);
    }
    campaign_.close_crash(crash);
  }

  void find_case_at_fault(const CrashTriage& crash, const WaitingSuspect& likeliest) {
    const Finding& first = likeliest.finding;
    const double opened = monotonic_seconds();
    // The search waits while a hang is timed, so that must be brief.
    const bool is_hang = first.violation.kind == Kind::hang;
    const auto cost = [&] { return crash.cost + (is_hang ? monotonic_seconds() - opened : 0); };
    for (const Case& test_case : crash.cases) {
      const bool is_first = &test_case == crash.cases.data();
      std::optional<Outcome> outcome = is_first ? confirm(likeliest) : std::nullopt;
      if (!outcome)
        outcome = check(test_case, !is_hang   ? CheckMode::thoroughly
                                   : is_first ? CheckMode::for_a_hang
                                              : CheckMode::quickly);
      if (!outcome) continue;
      record(test_case, *outcome);
      const Violation* fatal = outcome->crash_or_hang();
      if (fatal == nullptr) continue;
      auto lock = campaign_.lock();
      // A GPU fault stops every lane, so the first suspect may not have caused it.
      if (!is_first || !fatal->same_failure(first.violation)) campaign_.store.withdraw_suspect(first);
      count_death(test_case, *fatal, *outcome, cost());
      lock.unlock();
      const std::optional<std::string> trigger =
          guard_page_in(fatal->symptom) ? kGuardPages : trigger_of(test_case, crash);
      lock.lock();
      return back_off(test_case.target, *fatal, trigger, cost());
    }
    const bool keeps_state = is_due_to_state(first, crash.history);
    const auto lock = campaign_.lock();
    if (keeps_state) {
      count_death(first.test_case, first.violation, {.violations = {first.violation}}, cost());
      back_off(first.test_case.target, first.violation, std::nullopt, cost());
    } else {
      ++queue_.setbacks;
      campaign_.backoff.note_death(first.test_case.target, Backoff::Blame::suspected, cost(),
                                   campaign_.elapsed());
    }
  }

  void count_death(const Case& test_case, const Violation& fatal, const Outcome& outcome, double cost) {
    TargetSummary& target = campaign_.summary.targets.at(test_case.target);
    target.tally.add(outcome);
    target.seconds_lost += cost;
    ++campaign_.runs_done;
    const Finding hit = workers_.settings().with_environment({test_case, fatal, outcome.launches});
    campaign_.store.count_hits(
        {campaign_.store.group_name(hit), 0, 1, traits_of(test_case, outcome.launches)});
    campaign_.store.measure_hit(hit);
    ++target.deaths;
  }

  Survival try_once(const Case& test_case) {
    const auto reply = checker_.ask(test_case, CheckRequest{.cases = {test_case},
                                                            .effort = Effort::search,
                                                            .deadline = campaign_.settings.deadline,
                                                            .uses_guard_pages = false});
    if (!reply) return checker_.death().violation ? Survival::dies : Survival::not_run;
    if (reply->outcome.crash_or_hang() != nullptr) return Survival::dies;
    return reply->outcome.status == Status::judged ? Survival::survives : Survival::not_run;
  }

  // Nothing if the whole target must rest.
  std::optional<std::string> trigger_of(const Case& fatal, const CrashTriage& crash) {
    const CampaignSettings& settings = campaign_.settings;
    const Harness harness =
        parse_focus(settings.focus_dims, settings.focus_dtypes).narrow(harness_for(fatal.target));
    auto lock = campaign_.lock();
    const std::map<std::string, Index> known = campaign_.summary.targets.at(fatal.target).avoided;
    const bool is_over = campaign_.search_is_over();
    lock.unlock();
    // Avoiding is no cure for a death that came all the same, from the user's own sizes or in `supports`.
    const auto unless_avoided = [&](const std::string& trigger) {
      const auto avoided = crash.avoided.find(fatal.target);
      const bool was_avoided = avoided != crash.avoided.end() && avoided->second.contains(trigger);
      return was_avoided ? std::nullopt : std::optional(trigger);
    };
    if (is_giant(harness, fatal)) return unless_avoided(kGiantTensors);
    for (const auto& [trigger, deaths] : known) {
      if (has_trigger(harness, fatal, trigger)) return unless_avoided(trigger);
    }
    int& vain_searches = vain_trigger_searches_[fatal.target];
    if (is_over || vain_searches >= kVainTriggerSearches) return std::nullopt;
    std::optional<std::string> trigger;
    try {
      trigger = find_trigger(harness, fatal, std::bind_front(&Triage::try_once, this));
    } catch (const EnvironmentError&) {
      throw_if_interrupted(workers_.settings().stop);
    }
    checker_.rest();
    if (!trigger) vain_searches += crash.violation.kind == Kind::hang ? kVainTriggerSearches : 1;
    return trigger;
  }

  void back_off(const std::string& target, const Violation& fatal, const std::optional<std::string>& trigger,
                double cost) {
    using enum Backoff::Blame;
    const bool is_hang = fatal.kind == Kind::hang;
    if (trigger) {
      ++campaign_.summary.targets.at(target).avoided[*trigger];
      campaign_.backoff.note_death_on(target, *trigger, cost, campaign_.elapsed());
    } else {
      campaign_.backoff.note_death(target, is_hang ? hang : crash, cost, campaign_.elapsed());
    }
    if (!announced_.emplace(target, trigger.value_or("")).second) return;
    campaign_.log_event(
        fmt::format("{} {}{} while it does.", target, is_hang ? "hangs" : "crashes",
                    trigger ? " on cases with " + *trigger + ", and will get fewer and fewer of them"
                            : ", and will get less and less time"));
  }

  CampaignState& campaign_;
  int slot_;
  TriageQueue& queue_;
  Workers workers_;
  IsolatedChecker checker_{workers_};
  bool has_retried_ = false;
  std::map<std::string, int> state_searches_;                // by group
  std::map<std::string, int> vain_trigger_searches_;         // by target
  std::set<std::pair<std::string, std::string>> announced_;  // targets that die, and on what trigger
};

}  // namespace

void keep_confirming(CampaignState& campaign, int slot, const std::stop_token& stop) {
  Triage(campaign, slot, stop).run();
}

}  // namespace ulpfuzz
