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

// For a chore that is done every so many seconds, and was last done at `done_at`.
bool is_due(double& done_at, double now, double seconds) {
  if (now < done_at + seconds) return false;
  done_at = now;
  return true;
}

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
    if (is_due(tidied_at_, now, kSecondsBetweenTidying)) tidy();
    const bool updates = now >= updated_at_ + kSecondsBetweenUpdates;
    if (updates) trim_log(settings_.folder / "worker.log");
    const auto lock = campaign_.lock();
    add_trace_note(campaign_);
    if (is_due(checkpoint_at_, now, kSecondsBetweenCheckpoints)) campaign_.checkpoint();
    if (updates) {
      campaign_.plan_ending();
      update_rate(now);
      const double between_lines = std::clamp(now / 20, kLeastSecondsBetweenLines, kMostSecondsBetweenLines);
      campaign_.show_progress(progress_line(now), is_due(logged_at_, now, between_lines));
    }
    return !campaign_.must_stop();
  }

  void update_rate(double now) {
    const Index before = std::exchange(cases_, campaign_.summary.total().cases);
    const double seconds = now - std::exchange(updated_at_, now);
    const double kept = std::exp(-seconds / kRateMemory);
    recent_cases_ = recent_cases_ * kept + static_cast<double>(cases_ - before);
    recent_seconds_ = recent_seconds_ * kept + seconds;
  }

  std::string progress_line(double now) const {
    double left = settings_.seconds - now;
    if (settings_.runs != kNoRunLimit && campaign_.runs_done > 0)
      left = std::min(left, now * static_cast<double>(settings_.runs - campaign_.runs_done) /
                                static_cast<double>(campaign_.runs_done));
    const Index kernels = std::ssize(campaign_.summary.kernels);
    std::string text =
        fmt::format("[{}{}] {} ({}/s){}; {}, {}", describe_duration(now),
                    left < kNoTimeLimit / 2 ? ", " + describe_duration(std::max(left, 0.0)) + " left" : "",
                    counted(cases_, "case"), with_commas(std::llround(recent_cases_ / recent_seconds_)),
                    kernels > 0 ? ", " + counted(kernels, "kernel") : "",
                    counted(campaign_.defects, "defect"), counted(campaign_.hazards, "hazard"));
    if (!campaign_.first_case_at) text += "; starting a worker";
    if (const double compiling = campaign_.summary.seconds_compiling(); compiling_matters(compiling, now)) {
      text += "; " + describe_duration(compiling) + " compiling";
    } else if (cases_ == 0 && campaign_.first_case_at) {
      text += "; checking the first cases";
    }
    Index suspects = 0;
    for (const TriageQueue& queue : campaign_.queues)
      suspects += std::ssize(queue.suspects) + std::ssize(queue.crashes) + (queue.is_confirming ? 1 : 0);
    if (suspects > 0) text += "; confirming " + counted(suspects, "suspect");
    if (const Index resting = std::ssize(campaign_.backoff.resting(now)); resting > 0)
      text += "; " + counted(resting, "target") + " resting";
    if (!campaign_.minimizing.empty()) text += "; minimising " + campaign_.minimizing;
    return text;
  }

  // A shared folder can be slow, so the other threads go on meanwhile.
  void write_unlocked(std::unique_lock<std::mutex>& lock, const std::function<void()>& write) {
    lock.unlock();
    try {
      write();
    } catch (const EnvironmentError& error) {
      lock.lock();
      campaign_.fail(error.what());
    }
  }

  void save_corpus(double seconds) {
    for (const double until = monotonic_seconds() + seconds; monotonic_seconds() < until;) {
      auto lock = campaign_.lock();
      if (campaign_.unsaved_cases.empty() || !campaign_.summary.failure.empty()) return;
      const CorpusWriter::Entry entry = std::move(campaign_.unsaved_cases.front());
      campaign_.unsaved_cases.pop_front();
      write_unlocked(lock, [&] { corpus_.write(entry); });
    }
  }

  void save_features() {
    auto lock = campaign_.lock();
    if (!campaign_.unsaved_cases.empty() || !campaign_.summary.failure.empty()) return;
    write_unlocked(lock, std::bind_front(store_features, settings_.corpus_folder(), campaign_.features));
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
  Index cases_ = campaign_.summary.total().cases;  // as of the last update
  double recent_cases_ = 0;
  double recent_seconds_ = 0;
  double updated_at_ = campaign_.elapsed();
  double tidied_at_ = updated_at_;
  double checkpoint_at_ = updated_at_;
  double logged_at_ = updated_at_;
  std::atomic<int> busy_threads_ = 0;
  std::atomic<int> minimizing_threads_ = 0;
  std::vector<std::jthread> threads_;  // last, so that they end first
};

}  // namespace

WorkerSettings worker_settings(const CampaignSettings& settings, int slot, const std::stop_token& stop) {
  return {settings.deadline, settings.gpus.empty() ? nullptr : &settings.gpus[slot],
          settings.folder / "worker.log", stop};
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
