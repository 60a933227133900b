// Compiles ahead on idle cores. Further workers call a Python target once on cases that the search has yet to
// run, which fills the caches that Triton and Inductor keep on disk. Nothing is judged or reported there.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "check/harness.hpp"
#include "core/clock.hpp"
#include "findings/summary/size_classes.hpp"

namespace ulpfuzz {

// Any thread may call it.
class Precompiler {
 public:
  // No process is started until a case is offered.
  Precompiler(int workers, double deadline) : workers_(workers), deadline_(deadline) {}

  int workers() const { return workers_; }

  // A case that the search will run in its turn, or with `spare_for` only if it is compiled. A spare is
  // dropped if enough of that class are waiting. `earlier` gives a call that the search would make before it,
  // if any.
  void offer(const Harness& harness, const Case& test_case, std::optional<SizeClass> spare_for,
             const std::function<std::optional<Case>()>& earlier);

  // Whether the search can wait for it to compile the target's spares of that class, or its planned cases.
  // False if it has no workers for the target, is useless for it, or has fallen far behind.
  bool serves(const Harness& harness, std::optional<SizeClass> spare_for) const;

  // How many of the target's planned cases are done, from the first on. Nothing if none is on offer.
  std::optional<Index> planned_ready(const Harness& harness) const;

  std::optional<Case> ready_spare(const Harness& harness, SizeClass size) const;

  // The search is about to run this case. Returns how long a worker took over it, if one has done it.
  std::optional<double> withdraw(const Case& test_case);

  // How long the search itself then spent on compiling it. A library that keeps its kernels only in memory
  // gains nothing, and its target's cases are no longer taken.
  void note_use(const Harness& harness, double seconds_ahead, double seconds_in_search);

 private:
  struct Offer {
    const Harness* harness;
    Case test_case;
    std::optional<SizeClass> spare_for;
    std::optional<Case> earlier;
    double offered_at = monotonic_seconds();
    bool is_begun = false;
    std::optional<double> seconds;  // once it is done
  };

  bool takes_cases_of(const Harness& harness) const;
  std::shared_ptr<Offer> next_offer() const;
  void work(const std::stop_token& stop);

  int workers_;
  double deadline_;
  mutable std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::list<std::shared_ptr<Offer>> offers_;
  std::map<const Harness*, Index> useless_in_a_row_;
  std::vector<std::jthread> threads_;  // last, so that they end first
};

// As many as the cores, and the memory of the host and of the device, leave room for. 0 bytes is no device.
int precompiling_workers(int lanes, Index device_bytes);

}  // namespace ulpfuzz
