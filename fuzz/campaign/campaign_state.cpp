#include "fuzz/campaign/campaign_state.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "check/harness.hpp"
#include "core/case_json.hpp"
#include "core/files.hpp"
#include "findings/campaign_folder.hpp"
#include "findings/known/unconfirmed.hpp"
#include "fuzz/campaign/resumption.hpp"

namespace ulpfuzz {
namespace {

// If every target keeps crashing, the run ends once restarts have cost this share of the time limit.
constexpr double kPatienceShare = 0.001;

// After the defect that ends a run, workers get this long to report their last cases.
constexpr double kSecondsToWindDown = 1;

// A run ends within this share of its time limit, or these seconds if they are more. Work may go on for half
// of that leeway, and the other half is for ending the workers and writing the summary.
constexpr double kLeewayShare = 0.1;
constexpr double kLeastLeeway = 5;

// The search gives up no more than the leeway, or this share of its time, so that suspects get confirmed.
constexpr double kLargestShareGivenUp = 0.25;

constexpr std::size_t kMostRemarks = 20;
constexpr Index kMostWaitingPerGroup = 8;
constexpr Index kMostDeathsRecalled = 32;

// A terminal that has gone away is no reason to end a night's work: the log and the summary have it all.
template <class Listen, class News>
void notify_listener(const Listen& listen, const News& news) {
  try {
    if (listen) listen(news);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
  }
}

double leeway_of(const CampaignSettings& settings) {
  return std::max(kLeastLeeway, kLeewayShare * settings.seconds);
}

// One rerun for each crash, and for each group that would fail the run.
double seconds_of_backlog(const TriageQueue& queue) {
  std::set<std::string_view> groups;
  for (const WaitingSuspect& suspect : queue.suspects) {
    if (is_unconfirmed_defect(suspect.group)) groups.insert(suspect.group);
  }
  return static_cast<double>(groups.size() + queue.crashes.size()) * queue.seconds_to_confirm;
}

// A resumed run goes on avoiding the triggers that it knew.
Backoff backoff_for(const CampaignSettings& settings, const Summary& so_far) {
  std::set<std::string> names;
  for (const Target* target : settings.targets) names.insert(target->name);
  Backoff backoff(names, settings.seconds < kNoTimeLimit ? settings.seconds * kPatienceShare : 0);
  for (const auto& [name, target] : so_far.targets) {
    const double cost = target.seconds_lost / static_cast<double>(std::max<Index>(target.deaths, 1));
    for (const auto& [trigger, deaths] : target.avoided) {
      for (Index death = 0; death < std::min(deaths, kMostDeathsRecalled); ++death)
        backoff.note_death_on(name, trigger, cost, so_far.seconds);
    }
  }
  return backoff;
}

}  // namespace

CampaignState::CampaignState(const CampaignSettings& asked, const CampaignListener& told,
                             const Summary& so_far)
    : settings(asked),
      listener(told),
      summary(so_far),
      store(asked.folder, so_far, known_findings_or_none(asked.known)),
      backoff(backoff_for(asked, so_far)),
      features(stored_features(asked.corpus_folder())),
      queues(static_cast<std::size_t>(asked.slots())),
      started_(asked.began_at - so_far.seconds) {
  summary.state = RunState::running;
  summary.failure.clear();
  summary.findings.clear();
  summary.not_rerun.clear();
  summary.value_limits.clear();
  if (const std::vector<std::string> limits = settings.value_limits().describe(); !limits.empty())
    summary.value_limits.push_back(fmt::format("{}", fmt::join(limits, " and ")));
  summary.is_focused =
      !settings.focus_dims.empty() || !settings.focus_dtypes.empty() || !summary.value_limits.empty();
  std::erase_if(summary.unconfirmed, [](const std::string& each) { return !each.starts_with(kWorkerEnded); });
  for (const Gpu& gpu : settings.gpus) {
    if (std::ranges::count(summary.gpus, gpu.info.name) == 0) summary.gpus.push_back(gpu.info.name);
  }
  const Tally total = summary.total();
  runs_done = total.cases + total.unsupported + total.out_of_memory;
  for (Finding& suspect : store.left_over())
    queues.front().suspects.push_back(as_waiting(std::move(suspect)));
  std::ranges::move(given_corpus_files(settings.corpus_folder()), std::back_inserter(given_files));
  for (const Case& start : settings.starts) {
    const std::string text = readable_text(to_json(start));
    given_files.push_back(settings.folder / "starts" /
                          fmt::format("{}.{:016x}.json", start.target, hash_text(text)));
    write_file_atomically(given_files.back(), text);
  }
}

Index CampaignState::grant_runs(int slot) {
  queues[slot].runs_granted = 0;
  if (settings.runs == kNoRunLimit) return kNoRunLimit;
  // Each open crash reserves a run, since the case that triage finds to have caused it counts as one.
  Index available = settings.runs - runs_done - open_crashes_;
  for (const TriageQueue& queue : queues) available -= queue.runs_granted;
  return queues[slot].runs_granted =
             std::clamp<Index>(available, 0, (settings.runs - 1) / settings.slots() + 1);
}

double CampaignState::stops_at() const {
  return std::max(ends_at(), last_resumption()) + leeway_of(settings) / 2;
}

void CampaignState::plan_ending() {
  seconds_of_backlog_ = 0;
  for (const TriageQueue& queue : queues)
    seconds_of_backlog_ = std::max(seconds_of_backlog_, seconds_of_backlog(queue));
  const double most_given_up = std::min(leeway_of(settings), kLargestShareGivenUp * settings.seconds);
  if (seconds_to_spare() < 0 && elapsed() >= settings.seconds - most_given_up) has_ended_early_ = true;
}

bool CampaignState::search_is_over() const {
  return is_winding_down() || time_is_up() || runs_done >= settings.runs || backoff.has_given_up(elapsed());
}

bool CampaignState::must_stop() const {
  if (!summary.failure.empty() || monotonic_seconds() >= stops_at()) return true;
  return winding_down_since_ && (std::ranges::all_of(queues, &TriageQueue::is_closed) ||
                                 elapsed() > *winding_down_since_ + kSecondsToWindDown);
}

WaitingSuspect CampaignState::as_waiting(Finding suspect) const {
  std::string group = store.group_name(suspect);
  const double cost = harness_for(suspect.test_case.target).cost(suspect.test_case);
  return {std::move(suspect), std::move(group), cost};
}

void CampaignState::add_suspect(const Finding& suspect, int slot) {
  try {
    store.keep_suspect(suspect, slot);
    store.measure_hit(suspect);
  } catch (const EnvironmentError& error) {
    return fail(error.what());
  }
  if (!store.is_news(suspect)) return;
  std::deque<WaitingSuspect>& waiting = queues[slot].suspects;
  WaitingSuspect next = as_waiting(suspect);
  if (std::ranges::count(waiting, next.group, &WaitingSuspect::group) < kMostWaitingPerGroup)
    waiting.push_back(std::move(next));
}

void CampaignState::open_crash(CrashTriage crash, int slot) {
  for (const Case& test_case : crash.cases) backoff.hold(test_case.target);
  ++open_crashes_;
  queues[slot].times_a_hang = crash.violation.kind == Kind::hang;
  queues[slot].crashes.push_back(std::move(crash));
}

void CampaignState::close_crash(const CrashTriage& crash) {
  for (const Case& test_case : crash.cases) backoff.release(test_case.target);
  --open_crashes_;
}

std::size_t CampaignState::add_finding(Finding finding, int slot) {
  try {
    save_finding(finding, settings.folder / "findings");
  } catch (const EnvironmentError& error) {
    fail(error.what());  // it is still shown
  }
  const std::size_t bug = store.add_bug(finding, slot, elapsed());
  const std::string group = store.group_name(finding);
  for (TriageQueue& queue : queues) {
    std::erase_if(queue.suspects, [&](const WaitingSuspect& each) {
      return each.group == group && !store.is_news(each.finding);
    });
  }
  if (settings.stop_at_defect && finding.violation.severity == Severity::defect && !is_known_group(group) &&
      !winding_down_since_)
    winding_down_since_ = elapsed();
  checkpoint();
  write_log("Found " + finding.path.filename().string());
  notify_listener(listener.on_finding, finding);
  return bug;
}

void CampaignState::fail(const std::string& cause) {
  if (summary.failure.empty()) summary.failure = cause;
}

void CampaignState::remember(std::vector<std::string>& list, const std::string& label,
                             const std::string& text) {
  const auto headline = [](std::string_view whole) { return whole.substr(0, whole.find('\n')); };
  if (list.size() >= kMostRemarks || std::ranges::count(list, headline(text), headline) > 0) return;
  list.push_back(text);
  log_event(label + text);
}

void CampaignState::write_log(const std::string& text) const {
  append_to_log(settings.folder / "campaign.log", time_now() + " " + text);
}

void CampaignState::log_event(const std::string& text) {
  write_log(text);
  notify_listener(listener.on_event, text);
}

void CampaignState::show_progress(const std::string& line, bool is_logged) const {
  if (is_logged) {
    write_log(line);
    notify_listener(listener.on_line, line);
  }
  notify_listener(listener.on_progress, line);
}

Summary CampaignState::snapshot() const {
  Summary whole = summary;
  whole.seconds = elapsed();
  for (auto& [name, target] : whole.targets) target.dropped = backoff.is_dropped(name, whole.seconds);
  store.fill_in(whole);
  return whole;
}

void CampaignState::checkpoint() {
  const Summary whole = snapshot();
  defects = whole.count(Severity::defect);
  hazards = whole.count(Severity::hazard);
  try {
    store.save_extreme_hits();
    write_summary(whole, settings.folder);
  } catch (const EnvironmentError& error) {
    fail(error.what());
  }
}

}  // namespace ulpfuzz
