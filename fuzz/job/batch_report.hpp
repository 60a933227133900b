// What a searching worker tells its supervisor of the cases that it has run.
#pragma once

#include <set>
#include <unordered_map>

#include "findings/known/extreme_hits.hpp"
#include "findings/known/known_file.hpp"
#include "findings/summary/combinations.hpp"
#include "fuzz/job/messages.hpp"
#include "worker/connection.hpp"

namespace ulpfuzz {

struct Trial {
  Case test_case;
  double cost = 0;
  std::optional<Outcome> outcome;  // none if the time was up
  bool was_resized = false;  // to avoid a crash, so it may have left the size class that it was drawn for
};

// Any thread may call it.
class BatchReporter {
 public:
  BatchReporter(Channel& channel, KnownFindings known) : channel_(channel), known_(std::move(known)) {}

  // What the bugs that have been minimised need, from the supervisor.
  void learn_needs(const std::vector<BugNeeds>& needs);

  // Takes a trial that has just got its outcome, and must stay where it is until `send_progress` has had it.
  // Sends failures at once, as a later case of the batch may end the process. A bug's extreme hits are always
  // sent. Other hits are limited to a few for each group, and are dropped if a minimised bug explains them.
  void take_outcome(const Trial& trial);

  // Counts the trials that have waited so long for the rest of their batch, which may never end.
  void send_waiting(double least_seconds);

  // With no `size`, each case is counted in the class that its dims put it in. `progress` holds the caller's
  // own fields. Returns the number of groups that are new to this worker.
  Index send_progress(std::span<const Trial> trials, std::string_view size, SearchProgress progress);

 private:
  struct Group {
    std::vector<BugNeeds> needs;
    std::map<std::size_t, ExtremeHits> extremes;  // by bug
    Index sent = 0;
    double last_sent = 0;
    bool counted = false;
  };

  struct Waiting {
    double since;
    bool is_counted = false;
  };

  void send_suspects(const Case& test_case, const Outcome& outcome);
  Index count(const Trial& trial, std::string_view size, SearchProgress& progress);

  Channel& channel_;
  KnownFindings known_;
  std::mutex mutex_;
  std::set<std::uint64_t> kernels_;
  std::map<std::string, Group> groups_;
  std::map<std::string, Combinations> combinations_;  // by target
  std::mutex waiting_mutex_;  // taken after `mutex_`, and only briefly, as every case needs it
  std::unordered_map<const Trial*, Waiting> waiting_;
};

}  // namespace ulpfuzz
