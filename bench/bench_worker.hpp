// Measures targets in a worker, so that one which crashes or hangs spoils only its own row.
#pragma once

#include "bench/sweep/sweep.hpp"
#include "bench/timing/timer.hpp"
#include "worker/server.hpp"
#include "worker/worker_process.hpp"

namespace ulpfuzz::bench {

// The supervisor's side. Its members also throw Interrupted.
class BenchWorker final : public Timer {
 public:
  explicit BenchWorker(double deadline, decltype(WorkerSettings::on_waiting) on_waiting = {})
      : settings_{.deadline = deadline, .on_waiting = std::move(on_waiting)} {}

  Row inspect(const Case& test_case) override;
  Burst time(Index number, const Case& test_case, Index calls, bool cold) override;
  void forget() override;
  DeviceSurvey survey(DeviceKind kind) override;

  Sweep sweep(const Target& target, const SweepJob& job, const SweepLanes& lanes);

 private:
  template <class Request>
  typename Request::Reply ask(WorkerKind kind, Request request,
                              const std::function<void(const Message&)>& on_other = {});

  WorkerSettings settings_;
  std::map<WorkerKind, WorkerProcess> workers_;
};

// The worker's side, defined in bench_handlers.cpp.
void add_bench_handlers(RequestHandlers& handlers);

}  // namespace ulpfuzz::bench
