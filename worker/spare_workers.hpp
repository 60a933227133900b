// A Python worker takes seconds to import its libraries, so those that will be needed do it beforehand.
#pragma once

#include <deque>
#include <filesystem>
#include <memory>

#include "worker/worker_process.hpp"

namespace ulpfuzz {

enum class WorkerDemand { few, one_for_each_failure };

// One that has run no case. With no log of its own, it may be one of this thread's spares.
std::unique_ptr<WorkerProcess> fresh_worker(const Case& test_case, const std::filesystem::path& log = {},
                                            WorkerDemand demand = WorkerDemand::few);

// While it lives, its thread keeps spares for the Python file, or the built-in targets, that last needed one.
class SpareWorkers {
 public:
  SpareWorkers();
  SpareWorkers(const SpareWorkers&) = delete;
  SpareWorkers& operator=(const SpareWorkers&) = delete;
  ~SpareWorkers();

  std::unique_ptr<WorkerProcess> take(const Case& test_case, WorkerDemand demand);
  void dismiss() { spares_.clear(); }

 private:
  SpareWorkers* outer_;
  TargetSource source_;
  std::deque<std::unique_ptr<WorkerProcess>> spares_;
};

}  // namespace ulpfuzz
