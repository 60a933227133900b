// Starts the workers of one thread.
#pragma once

#include <deque>

#include "worker/worker_process.hpp"

namespace ulpfuzz {

enum class WorkerDemand { few, one_for_each_failure };

class Workers {
 public:
  // A Python worker takes seconds to import its libraries. With `keeps_spares`, the next workers are started
  // early, so that they import while the current one works.
  explicit Workers(WorkerSettings settings = {}, bool keeps_spares = false)
      : settings_(std::move(settings)), keeps_spares_(keeps_spares) {}

  const WorkerSettings& settings() const { return settings_; }

  // A worker that can run the case, and has not run any yet.
  std::unique_ptr<WorkerProcess> fresh(const Case& test_case, WorkerDemand demand = WorkerDemand::few);

  void dismiss_spares() { spares_.clear(); }

 private:
  WorkerSettings settings_;
  bool keeps_spares_;
  TargetSource source_;  // which the spares have loaded
  std::deque<std::unique_ptr<WorkerProcess>> spares_;
};

}  // namespace ulpfuzz
