#include "fuzz/campaign/campaign.hpp"

#include <fmt/core.h>

#include <atomic>
#include <thread>
#include <utility>

#include "core/quantity.hpp"
#include "findings/campaign_folder.hpp"
#include "fuzz/campaign/resumption.hpp"
#include "fuzz/campaign/threads.hpp"
#include "worker/trace_notice.hpp"

namespace ulpfuzz {
namespace {

constexpr double kSecondsBetweenCheckpoints = 5;
constexpr double kSecondsBetweenUpdates = 0.25;
constexpr double kSecondsBetweenTidying = 30;

// Lines come further apart as the run goes on, so that a night's log stays short.
constexpr double kLeastSecondsBetweenLines = 5;
constexpr double kMostSecondsBetweenLines = 300;

// The rate that is shown is a moving average over about this many seconds.
constexpr double kRateMemory = 10;

// For a repro that is being built when the search ends, and for the last corpus files.
constexpr double kSecondsToFinishMinimizing = 15;
constexpr double kSecondsToFinishCorpus = 2;
constexpr double kSecondsToFinishCorpusWhenLate = 0.2;

// Something to be done every so often.
class Period {
 public:
  bool is_due(double now, double seconds) {
    if (last_ && now < *last_ + seconds) return false;
    return std::exchange(last_, now).has_value();
  }

 private:
  std::optional<double> last_;
};

void add_trace_note(CampaignState& campaign) {
  if (const std::string notice = trace_notice(); !notice.empty()) campaign.add_note(notice);
}

void note_slow_start(CampaignState& campaign) {
  const CampaignSettings& settings = campaign.settings;
  const double seconds = campaign.first_case_at.value_or(monotonic_seconds()) - settings.began_at;
  if (seconds < settings.seconds / 2) return;
  campaign.add_note(fmt::format("loading the targets and starting a worker took {}{}, and --time was {}",
                                campaign.first_case_at ? "" : "over ", describe_duration(seconds),
                                describe_duration(settings.seconds)));
}

// Starts the threads of a run, and does the chores until they end.
class Supervisor {
 public:
  explicit Supervisor(CampaignState& campaign)
      : campaign_(campaign), settings_(campaign.settings), corpus_(settings_.corpus_folder()) {}

  // False if a signal ended it.
  bool run() {
    for (int slot = 0; slot < settings_.slots(); ++slot) {
      start(busy_threads_, std::bind_front(keep_searching, std::ref(campaign_), slot));
      start(busy_threads_, std::bind_front(keep_confirming, std::ref(campaign_), slot));
    }
    if (settings_.minimizing_share > 0)
      start(minimizing_threads_, std::bind_front(keep_minimizing, std::ref(campaign_)));
    bool is_whole = true;
    try {
      while (busy_threads_ > 0 && do_chores()) wait_for(kIdleSeconds);
      const double until = monotonic_seconds() + kSecondsToFinishMinimizing;
      while (is_minimizing() && monotonic_seconds() < until && do_chores()) wait_for(kIdleSeconds);
      throw_if_interrupted();
    } catch (const Interrupted&) {
      is_whole = false;
    }
    for (std::jthread& thread : threads_) thread.request_stop();
    threads_.clear();
    save_corpus(std::clamp(campaign_.stops_at() - monotonic_seconds(), kSecondsToFinishCorpusWhenLate,
                           kSecondsToFinishCorpus));
    tidy();
    return is_whole;
  }

 private:
  void start(std::atomic<int>& running, std::function<void(const std::stop_token&)> work) {
    ++running;
    threads_.emplace_back([this, &running, work = std::move(work)](const std::stop_token& stop) {
      try {
        work(stop);
      } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch): the main thread knows why
      } catch (const std::exception& error) {
        const auto lock = campaign_.lock();
        campaign_.fail(error.what());
      }
      --running;
    });
  }

  bool is_minimizing() {
    const auto lock = campaign_.lock();
    return minimizing_threads_ > 0 && !campaign_.minimizing.empty();
  }

  // False if the run must stop.
  bool do_chores() {
    save_corpus(kIdleSeconds);
    const double now = campaign_.elapsed();
    if (tidying_.is_due(now, kSecondsBetweenTidying)) tidy();
    const bool updates = updates_.is_due(now, kSecondsBetweenUpdates);
    if (updates) trim_log(settings_.folder / "worker.log");
    const auto lock = campaign_.lock();
    add_trace_note(campaign_);
    if (checkpoints_.is_due(now, kSecondsBetweenCheckpoints)) campaign_.checkpoint();
    if (updates) {
      campaign_.plan_ending();
      update_progress(now);
      if (lines_.is_due(now, std::clamp(now / 20, kLeastSecondsBetweenLines, kMostSecondsBetweenLines)))
        campaign_.log_progress(progress_.line());
      campaign_.show_progress(progress_);
    }
    return !campaign_.must_stop();
  }

  void update_progress(double now) {
    const Index cases = campaign_.summary.total().cases;
    const double kept = std::exp((progress_.seconds - now) / kRateMemory);
    recent_cases_ = recent_cases_ * kept + static_cast<double>(cases - progress_.cases);
    recent_seconds_ = recent_seconds_ * kept + now - progress_.seconds;
    progress_ = {.seconds = now,
                 .cases = cases,
                 .cases_per_second = recent_cases_ / recent_seconds_,
                 .kernels = std::ssize(campaign_.summary.kernels),
                 .defects = campaign_.defects,
                 .hazards = campaign_.hazards,
                 .resting = std::ssize(campaign_.backoff.resting(now)),
                 .minimizing = campaign_.minimizing,
                 .seconds_compiling = campaign_.summary.seconds_compiling(),
                 .is_starting = !campaign_.first_case_at};
    for (const TriageQueue& queue : campaign_.queues)
      progress_.suspects +=
          std::ssize(queue.suspects) + std::ssize(queue.crashes) + (queue.is_confirming ? 1 : 0);
    double left = settings_.seconds - now;
    if (settings_.runs != kNoRunLimit && campaign_.runs_done > 0)
      left = std::min(left, now * static_cast<double>(settings_.runs - campaign_.runs_done) /
                                static_cast<double>(campaign_.runs_done));
    if (left < kNoTimeLimit / 2) progress_.seconds_left = std::max(left, 0.0);
  }

  void save_corpus(double seconds) {
    for (const double until = monotonic_seconds() + seconds; monotonic_seconds() < until;) {
      auto lock = campaign_.lock();
      if (campaign_.unsaved_cases.empty() || !campaign_.summary.failure.empty()) return;
      const CorpusWriter::Entry entry = std::move(campaign_.unsaved_cases.front());
      campaign_.unsaved_cases.pop_front();
      lock.unlock();
      try {
        corpus_.write(entry);
      } catch (const EnvironmentError& error) {
        lock.lock();
        campaign_.fail(error.what());
      }
    }
  }

  void save_features() {
    auto lock = campaign_.lock();
    if (!campaign_.unsaved_cases.empty() || !campaign_.summary.failure.empty()) return;
    const FeatureSet features = campaign_.features;
    lock.unlock();  // a shared folder can be slow
    try {
      store_features(settings_.corpus_folder(), features);
    } catch (const EnvironmentError& error) {
      lock.lock();
      campaign_.fail(error.what());
    }
  }

  void tidy() {
    save_features();
    corpus_.look_again();
    remove_stale_drafts(settings_.folder);
    if (!settings_.corpus.empty()) remove_stale_drafts(settings_.corpus);
    for (const char* log : {"campaign.log", "worker.log"}) trim_log(settings_.folder / log);
  }

  CampaignState& campaign_;
  const CampaignSettings& settings_;
  CorpusWriter corpus_;
  CampaignProgress progress_{.seconds = campaign_.elapsed(), .cases = campaign_.summary.total().cases};
  double recent_cases_ = 0;
  double recent_seconds_ = 0;
  Period tidying_;
  Period updates_;
  Period checkpoints_;
  Period lines_;
  std::atomic<int> busy_threads_ = 0;
  std::atomic<int> minimizing_threads_ = 0;
  std::vector<std::jthread> threads_;  // last, so that they end first
};

}  // namespace

WorkerSettings worker_settings(const CampaignSettings& settings, int slot, const std::stop_token& stop) {
  return {settings.deadline, settings.gpus.empty() ? nullptr : &settings.gpus[slot],
          settings.folder / "worker.log", stop};
}

std::string CampaignProgress::line() const {
  std::string text = fmt::format("[{}{}] {} ({}/s){}; {}, {}", describe_duration(seconds),
                                 seconds_left ? ", " + describe_duration(*seconds_left) + " left" : "",
                                 counted(cases, "case"), with_commas(std::llround(cases_per_second)),
                                 kernels > 0 ? ", " + counted(kernels, "kernel") : "",
                                 counted(defects, "defect"), counted(hazards, "hazard"));
  if (is_starting) text += "; starting a worker";
  if (compiling_matters(seconds_compiling, seconds)) {
    text += "; " + describe_duration(seconds_compiling) + " compiling";
  } else if (cases == 0 && !is_starting) {
    text += "; checking the first cases";
  }
  if (suspects > 0) text += "; confirming " + counted(suspects, "suspect");
  if (resting > 0) text += "; " + counted(resting, "target") + " resting";
  if (!minimizing.empty()) text += "; minimising " + minimizing;
  return text;
}

Campaign::Campaign(CampaignSettings settings)
    : settings_(std::move(settings)),
      so_far_(open_run(settings_, notices_)),
      lock_(settings_.folder, so_far_.seed) {
  MemoryMonitor::limit();  // report a bad ULPFUZZ_MEMORY_LIMIT now, and not as a worker's failure
}

Summary Campaign::run(const CampaignListener& listener) {
  CampaignState campaign(settings_, listener, so_far_);
  Supervisor supervisor(campaign);
  campaign.write_log(
      fmt::format("{} the run of seed {}.", so_far_.resumptions > 0 ? "Resuming" : "Starting", so_far_.seed));
  campaign.checkpoint();
  const bool is_whole = !campaign.summary.failure.empty() || supervisor.run();
  add_trace_note(campaign);
  note_slow_start(campaign);

  const auto state = [&] {
    return !campaign.summary.failure.empty() ? RunState::failed
           : is_whole                        ? RunState::finished
                                             : RunState::interrupted;
  };
  campaign.summary.state = state();
  campaign.checkpoint();
  campaign.summary.state = state();  // the checkpoint can fail too
  const std::string& failure = campaign.summary.failure;
  campaign.write_log(!failure.empty() ? "Failed: " + failure + "." : is_whole ? "Finished." : "Interrupted.");
  return campaign.snapshot();
}

}  // namespace ulpfuzz
