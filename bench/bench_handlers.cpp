// A worker's answers to the requests of `bench` and `sweep`.
#include "bench/bench_worker.hpp"
#include "bench/requests.hpp"
#include "kernels/runtime/default_stream.hpp"
#include "kernels/runtime/sources.hpp"
#include "worker/python/bridge.hpp"

namespace ulpfuzz::bench {
namespace {

constexpr double kProgressStep = 0.01;

// Records that the lane is at work. Without that record, a crash would not be blamed on the target.
std::shared_ptr<CaseRecorder::CurrentCase> begin_measuring(Connection& connection, int lane,
                                                           double deadline) {
  auto current = std::make_shared<CaseRecorder::CurrentCase>(connection.recorder, lane, deadline);
  current->begin("a measurement");
  return current;
}

const Harness& prepare_for(const std::string& target, bool is_only_timed) {
  const Harness& harness = harness_for(target);
  if (harness.target().worker_kind == WorkerKind::python) put_queues_on_default_stream();
  set_only_timed(is_only_timed);
  return harness;
}

SweepReply answer_sweep(Connection& connection, const SweepRequest& request) {
  if (!request.source.file.empty()) choose_source(request.source);
  double reported = 0;
  const SweepLanes lanes{request.lanes,
                         [&](int lane) { return begin_measuring(connection, lane, request.deadline); },
                         [&](double done) {
                           if (done < reported + kProgressStep) return;
                           reported = done;
                           connection.channel.send(SweepProgress{done});
                         }};
  return {run_sweep(prepare_for(request.target, false), request.job, lanes)};
}

}  // namespace

void add_bench_handlers(RequestHandlers& handlers) {
  const std::shared_ptr<Timer> timer = make_local_timer();
  handlers.add<InspectRequest>([timer](Connection& connection, const InspectRequest& request) {
    const Target& target = prepare_for(request.test_case.target, false).target();
    const auto current = begin_measuring(connection, 0, request.deadline);
    RowReply reply{timer->inspect(request.test_case)};
    connection.report_trace_problem(target);
    return reply;
  });
  handlers.add<TimeRequest>([timer](Connection& connection, const TimeRequest& request) {
    prepare_for(request.test_case.target, true);
    const auto current = begin_measuring(connection, 0, request.deadline);
    return timer->time(request.number, request.test_case, request.calls, request.cold);
  });
  handlers.add<SurveyRequest>([timer](Connection& /*connection*/, const SurveyRequest& request) {
    return timer->survey(request.device);
  });
  handlers.add<ForgetRequest>([timer](Connection& connection, const ForgetRequest& request) {
    const auto current = begin_measuring(connection, 0, request.deadline);
    timer->forget();
    return request;
  });
  handlers.add<SweepRequest>(answer_sweep);
}

}  // namespace ulpfuzz::bench
