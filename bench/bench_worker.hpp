// The supervisor's side of ulpfuzz-bench-worker, in which a target may crash or hang and spoil only its row.
#pragma once

#include <map>

#include "bench/sweep/sweep.hpp"
#include "bench/timing/timer.hpp"
#include "worker/worker_process.hpp"

namespace ulpfuzz {

// Its members also throw Interrupted.
class BenchWorker final : public bench::Timer {
 public:
  explicit BenchWorker(double deadline) : deadline_(deadline) {}

  bench::Row inspect(const Case& test_case) override;
  bench::Burst time(Index number, const Case& test_case, Index calls, bool cold) override;
  void forget() override;
  bench::DeviceSurvey survey(DeviceKind kind) override;

  bench::Sweep sweep(const Target& target, const bench::SweepJob& job, const bench::SweepLanes& lanes);

 private:
  Json ask(WorkerKind stack, Json request, const std::function<void(double)>& on_progress = {});

  double deadline_;
  std::map<WorkerKind, WorkerProcess> workers_;
};

}  // namespace ulpfuzz
