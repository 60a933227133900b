#include "bench/bench_worker.hpp"

#include <nlohmann/json.hpp>

#include "core/case_json.hpp"
#include "core/source_json.hpp"
#include "kernels/runtime/status.hpp"

namespace ulpfuzz {
namespace {

Json await_reply(WorkerProcess& worker, const std::function<void(double)>& on_progress) {
  for (Json reply; !worker.death();) {
    if (!worker.receive(reply)) continue;
    if (reply.at("type") != "progress") return reply;
    if (on_progress) on_progress(reply.at("done"));
  }
  const Death& death = worker.death().value();
  if (death.violation) throw bench::TargetDown(*death.violation);
  throw EnvironmentError("a worker ended outside the target's code: " + death.cause);
}

}  // namespace

// After any failure but a refusal, the next request gets a fresh worker.
Json BenchWorker::ask(WorkerKind worker_kind, Json request, const std::function<void(double)>& on_progress) {
  throw_if_interrupted();
  WorkerProcess& worker =
      workers_.try_emplace(worker_kind, "", worker_kind, "ulpfuzz-bench-worker").first->second;
  request["deadline"] = deadline_;
  worker.send(request);
  Json reply;
  try {
    reply = await_reply(worker, on_progress);
    if (reply.at("type") == "out_of_memory") throw MemoryExhausted(text_from(reply.at("text")));
    if (reply.at("type") == "failure")
      throw bench::TargetDown(
          {Kind::crash, Severity::defect, "error", "the call fails: " + text_from(reply.at("text"))});
  } catch (...) {
    workers_.erase(worker_kind);
    throw;
  }
  if (reply.at("type") == "unsupported") throw UnsupportedCase(text_from(reply.at("text")));
  return reply.at("value");
}

bench::Row BenchWorker::inspect(const Case& test_case) {
  bench::Row row = bench::row_from_json(
      ask(worker_kind_of(test_case), {{"type", "inspect"}, {"case", to_json(test_case)}}));
  // A stray write may have hit more than the guard bands.
  if (std::ranges::count(row.problems, name_of(Kind::memory), &bench::Problem::kind) > 0)
    workers_.erase(worker_kind_of(test_case));
  return row;
}

bench::Burst BenchWorker::time(Index number, const Case& test_case, Index calls, bool cold) {
  const Json burst = ask(
      worker_kind_of(test_case),
      {{"type", "time"}, {"number", number}, {"case", to_json(test_case)}, {"calls", calls}, {"cold", cold}});
  return {burst.at("seconds"), burst.at("wall_seconds"), burst.at("throttled"), burst.at("arithmetic")};
}

// A worker that does not survive it has let go of everything too.
void BenchWorker::forget() {
  for (const WorkerKind worker_kind : {WorkerKind::native, WorkerKind::python}) {
    try {
      if (workers_.contains(worker_kind)) ask(worker_kind, {{"type", "forget"}});
    } catch (const bench::TargetDown&) {  // NOLINT(bugprone-empty-catch)
    } catch (const EnvironmentError&) {   // NOLINT(bugprone-empty-catch)
    }
  }
}

bench::DeviceSurvey BenchWorker::survey(DeviceKind kind) {
  const Json survey = ask(WorkerKind::native, {{"type", "survey"}, {"device", kind}});
  return {survey.at("copy"), survey.at("cache"), survey.at("throttle_problem")};
}

bench::Sweep BenchWorker::sweep(const Target& target, const bench::SweepJob& job,
                                const bench::SweepLanes& lanes) {
  Json request{{"type", "sweep"}, {"target", target.name}, {"dtype", job.dtype}, {"lanes", lanes.count}};
  if (!target.source.file.empty()) request["source"] = to_json(target.source);
  if (job.range) request["range"] = {real_to_json(job.range->low), real_to_json(job.range->high)};
  bench::Sweep result = bench::sweep_from_json(ask(target.worker_kind, request, lanes.on_progress));
  if (result.status == bench::RowStatus::wrong) workers_.erase(target.worker_kind);
  return result;
}

}  // namespace ulpfuzz
