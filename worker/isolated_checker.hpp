// Checks one case at a time in a worker: a crash or a hang is just another violation.
#pragma once

#include "check/earlier_calls.hpp"
#include "check/outcome.hpp"
#include "worker/workers.hpp"

namespace ulpfuzz {

class IsolatedChecker {
 public:
  explicit IsolatedChecker(Workers& workers) : IsolatedChecker(workers, workers.settings().deadline) {}
  IsolatedChecker(Workers& workers, double deadline) : workers_(workers), deadline_(deadline) {}

  Workers& workers() const { return workers_; }

  // A defect counts only when the case shows it as the first thing that a fresh worker runs.
  // Until there is one, the worker is used again, as a GPU context is slow to make.
  Outcome check(const Case& test_case, Effort effort = Effort::thorough);

  // Later checks are meant to show this failure, or with nothing, any. Unless it is a stray access they use
  // no guard pages, at which the worker might die before it has answered.
  void look_for(const std::optional<Violation>& failure) {
    uses_guard_pages_ = !failure || guard_page_in(failure->symptom);
  }

  // Set if the last `check` saw a defect in a worker that had run other cases, but not in a fresh worker.
  // That suggests that the target keeps state. It is also set if the fresh worker was interrupted.
  struct Lapse {
    Outcome outcome;
    CaseHistory history;
  };
  const std::optional<Lapse>& lapse() const { return lapse_; }

  // For a rare failure: checks the case in a fresh worker until it shows a defect, up to `times` times and
  // for about `seconds`.
  Outcome check_repeatedly(const Case& test_case, Effort effort, int times, double seconds = HUGE_VAL);

  // How many checks the last case took.
  int repeats() const { return repeats_; }

  // One call of the case, in a fresh worker that has made only the earlier calls.
  struct Sequel {
    Outcome outcome;
    bool ended_early;  // the outcome is the crash or the hang of an earlier call
  };
  Sequel check_after(const EarlierCalls& earlier, const Case& test_case);

  // Repeats the call in a fresh worker, until one fails or gives other bits than the first. Returns how many
  // calls came before that one.
  std::optional<Index> calls_before_a_change(const Case& test_case, Index most_calls, double seconds);

  // Judges outputs that were computed elsewhere.
  Outcome check_outputs(const Case& test_case, const GivenOutputs& outputs);

  // Sends the request to a worker that can run the case. Returns nothing if that dies first; see `death`.
  template <class Request>
  std::optional<typename Request::Reply> ask(const Case& test_case, const Request& request) {
    if (!worker_ || worker_->death() || worker_->kind() != worker_kind_of(test_case))
      worker_ = workers_.fresh(test_case, demand_);
    return worker_->ask(request);
  }
  const Death& death() const { return worker_->death().value(); }

  // Ends the worker, which frees its device memory.
  void rest() { worker_.reset(); }

  void expect(WorkerDemand demand) { demand_ = demand; }

 private:
  Outcome check_once(const Case& test_case, Effort effort);
  Outcome outcome_of_death() const;

  Workers& workers_;
  double deadline_;
  WorkerDemand demand_ = WorkerDemand::few;
  std::unique_ptr<WorkerProcess> worker_;
  std::optional<Lapse> lapse_;
  int repeats_ = 0;
  bool uses_guard_pages_ = true;
};

}  // namespace ulpfuzz
