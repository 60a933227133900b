#include "bench/bench_worker.hpp"

#include "bench/requests.hpp"
#include "kernels/runtime/status.hpp"

namespace ulpfuzz::bench {

// A failure may have damaged the worker, so it is replaced, unless the target only refused the case.
template <class Request>
typename Request::Reply BenchWorker::ask(WorkerKind kind, Request request,
                                         const std::function<void(const Message&)>& on_other) {
  throw_if_interrupted();
  WorkerProcess& worker = workers_.try_emplace(kind, settings_, kind).first->second;
  request.deadline = settings_.deadline;
  try {
    if (auto reply = worker.ask(request, HUGE_VAL, on_other)) return std::move(*reply);
    const Death& death = worker.death().value();
    if (death.violation) throw TargetDown(*death.violation);
    if (death.from_outside) throw MemoryExhausted(death.cause);
    throw EnvironmentError("a worker ended outside the target's code: " + death.cause);
  } catch (const UnsupportedCase&) {
    throw;
  } catch (const TargetFailure& error) {
    workers_.erase(kind);
    throw TargetDown(
        {Kind::crash, Severity::defect, "error", std::string("the call fails: ") + error.what()});
  } catch (...) {
    workers_.erase(kind);
    throw;
  }
}

Row BenchWorker::inspect(const Case& test_case) {
  Row row = ask(worker_kind_of(test_case), InspectRequest{test_case}).row;
  // A stray write may have hit more than the guard bands.
  if (row.status == RowStatus::failed ||
      std::ranges::count(row.problems, name_of(Kind::memory), &Problem::kind) > 0)
    workers_.erase(worker_kind_of(test_case));
  return row;
}

Burst BenchWorker::time(Index number, const Case& test_case, Index calls, bool cold) {
  return ask(worker_kind_of(test_case), TimeRequest{number, test_case, calls, cold});
}

// Failures are ignored: a worker that dies here has released its prepared cases too.
void BenchWorker::forget() {
  for (const WorkerKind kind : {WorkerKind::native, WorkerKind::python}) {
    try {
      if (workers_.contains(kind)) ask(kind, ForgetRequest{});
    } catch (const Interrupted&) {
      throw;
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
    }
  }
}

DeviceSurvey BenchWorker::survey(DeviceKind kind) { return ask(WorkerKind::native, SurveyRequest{kind}); }

Sweep BenchWorker::sweep(const Target& target, const SweepJob& job, const SweepLanes& lanes) {
  const auto on_progress = [&](const Message& message) {
    lanes.on_progress(message.as<SweepProgress>().done);
  };
  Sweep result =
      ask(target.worker_kind, SweepRequest{target.name, target.source, job, lanes.count}, on_progress).sweep;
  if (result.status == RowStatus::wrong) workers_.erase(target.worker_kind);
  return result;
}

}  // namespace ulpfuzz::bench
