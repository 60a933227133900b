// All that the threads of a campaign share. Each holds the lock for as long as it uses anything else here.
#pragma once

#include <deque>
#include <mutex>

#include "findings/summary/combinations.hpp"
#include "fuzz/campaign/backoff.hpp"
#include "fuzz/campaign/campaign.hpp"
#include "fuzz/campaign/finding_store.hpp"
#include "fuzz/job/corpus_folder.hpp"
#include "fuzz/search/feature_set.hpp"

namespace ulpfuzz {

// A crash or a hang for which the case at fault is not yet known. Its suspects' targets are held until it is.
struct CrashTriage {
  Violation violation;
  std::vector<Case> cases;                               // the likeliest first
  double cost = 0;                                       // seconds
  CaseHistory history;                                   // of the worker that died
  std::map<std::string, std::set<std::string>> avoided;  // the triggers that it had been told to avoid
};

struct WaitingSuspect {
  Finding finding;
  std::string group;
  double cost;  // of its case, as modelled
};

// The failures waiting to be confirmed on one device slot, and the state of that slot's search.
struct TriageQueue {
  std::deque<CrashTriage> crashes;
  std::deque<WaitingSuspect> suspects;
  // For each group: one waiting suspect, and the cases that its worker had run before it.
  std::map<std::string, std::pair<Case, CaseHistory>> histories;
  std::vector<WaitingSuspect> postponed;  // they found no memory, and are retried once the search has ended
  bool is_confirming = false;
  double seconds_to_confirm = 0;  // what one suspect has lately taken; at first, what starting a worker did
  // Set while a hang is confirmed. Other work on the GPU could make a slow call miss its deadline again.
  bool times_a_hang = false;
  Index runs_granted = 0;  // to its worker, and not yet reported
  int setbacks = 0;        // restarts in a row with no case judged and no target at fault
  bool is_closed = false;  // its search has ended
};

class CampaignState {
 public:
  CampaignState(const CampaignSettings& asked, const CampaignListener& told, const Summary& so_far);

  [[nodiscard]] std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

  // These three need no lock. Cases begin until `ends_at`, and all work is cut off at `stops_at`.
  double elapsed() const { return monotonic_seconds() - started_; }
  double ends_at() const { return started_ + settings.seconds; }
  double stops_at() const;

  // Compares the suspects that wait with the time that is left, and may end the search a little early.
  void plan_ending();
  // What confirming them will leave of that time. It is negative if they do not fit.
  double seconds_to_spare() const { return stops_at() - monotonic_seconds() - seconds_of_backlog_; }
  bool time_is_up() const { return has_ended_early_ || elapsed() >= settings.seconds; }

  // Reserves a share of the remaining --runs for this slot's next worker. It may be 0.
  Index grant_runs(int slot);
  bool search_is_over() const;
  // Whether `stop_at_defect` has been triggered, and the workers are only reporting their last cases.
  bool is_winding_down() const { return winding_down_since_.has_value(); }
  bool must_stop() const;

  WaitingSuspect as_waiting(Finding suspect) const;
  void add_suspect(const Finding& suspect, int slot);
  void open_crash(CrashTriage crash, int slot);
  void close_crash(const CrashTriage& crash);

  // Saves the finding and a checkpoint, and only then tells the listener. Returns its number in its group.
  std::size_t add_finding(Finding finding, int slot);

  // Ends the run.
  void fail(const std::string& cause);

  // These drop repeats, and keep only the first few entries of each list.
  void add_error(const std::string& text) { remember(summary.errors, "Error: ", text); }
  void add_note(const std::string& text) { remember(summary.notes, "Note: ", text); }
  void add_unexplained(const std::string& text) { remember(summary.unconfirmed, "", text); }

  void write_log(const std::string& text) const;  // the next two also tell the listener
  void log_event(const std::string& text);
  void show_progress(const std::string& line, bool is_logged) const;

  // The summary with its findings, and the time.
  Summary snapshot() const;
  void checkpoint();

  const CampaignSettings& settings;
  const CampaignListener& listener;
  Summary summary;  // without the findings, which `store` holds
  FindingStore store;
  Backoff backoff;
  FeatureSet features;
  std::map<std::string, Combinations> combinations;  // by target
  std::vector<TriageQueue> queues;
  std::deque<std::filesystem::path> given_files;  // of the corpus, and not yet run
  std::deque<CorpusWriter::Entry> unsaved_cases;
  Index jobs = 0;
  Index runs_done = 0;
  std::optional<double> first_case_at;
  Index defects = 0;  // as of the last checkpoint
  Index hazards = 0;
  std::string minimizing;

 private:
  void remember(std::vector<std::string>& list, const std::string& label, const std::string& text);

  std::mutex mutex_;
  double started_;
  Index open_crashes_ = 0;
  std::optional<double> winding_down_since_;
  double seconds_of_backlog_ = 0;  // of the longest queue
  bool has_ended_early_ = false;
};

}  // namespace ulpfuzz
