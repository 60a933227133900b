// ulpfuzz-bench-worker: measures targets for `ulpfuzz bench` and `ulpfuzz sweep`. bench/bench_worker.cpp
// asks.
#include "cli/worker/bench_service.hpp"
#include "bench/sweep/sweep.hpp"
#include "bench/timing/timer.hpp"
#include "core/parallel.hpp"
#include "core/source_json.hpp"
#include "kernels/runtime/sources.hpp"
#include "worker/connection.hpp"
#include "worker/python/bridge.hpp"

namespace ulpfuzz {
namespace {

constexpr double kProgressStep = 0.01;

// A death is the target's only if a flight is on record.
std::shared_ptr<CaseRecorder::CurrentCase> begin_case(Connection& connection, int lane, const Json& request) {
  auto current =
      std::make_shared<CaseRecorder::CurrentCase>(connection.recorder, lane, request.at("deadline"));
  current->begin(text_from(request.at("type")));
  return current;
}

Json sweep(Connection& connection, const Json& request) {
  if (request.contains("source")) choose_source(source_from_json(request["source"]));
  bench::SweepJob job{request.at("dtype")};
  if (request.contains("range")) job.range = {real_from(request["range"][0]), real_from(request["range"][1])};
  double reported = 0;
  const bench::SweepLanes lanes{request.at("lanes"),
                                [&](int lane) { return begin_case(connection, lane, request); },
                                [&](double done) {
                                  if (done < reported + kProgressStep) return;
                                  reported = done;
                                  connection.channel.send({{"type", "progress"}, {"done", done}});
                                }};
  return to_json(bench::run_sweep(harness_for(text_from(request.at("target"))), job, lanes));
}

Json measure(Connection& connection, bench::Timer& timer, const Json& request) {
  const Json& type = request.at("type");
  set_only_timed(type == "time");
  if (type == "sweep") return sweep(connection, request);
  const auto current = begin_case(connection, 0, request);
  if (type == "inspect") {
    const Case test_case = case_from_json(request.at("case"));
    Json row = to_json(timer.inspect(test_case));
    connection.report_trace_problem(test_case);
    return row;
  }
  if (type == "time") {
    const bench::Burst burst = timer.time(request.at("number"), case_from_json(request.at("case")),
                                          request.at("calls"), request.at("cold"));
    return {{"seconds", burst.seconds},
            {"wall_seconds", burst.wall_seconds},
            {"throttled", burst.throttled},
            {"arithmetic", burst.arithmetic}};
  }
  if (type == "survey") {
    const bench::DeviceSurvey survey = timer.survey(request.at("device"));
    return {{"copy", survey.copy_bytes_per_second},
            {"cache", survey.cache_bytes},
            {"throttle_problem", survey.throttle_problem}};
  }
  timer.forget();
  return {};
}

Json reply_to(Connection& connection, bench::Timer& timer, const Json& request) {
  try {
    return {{"type", "value"}, {"value", measure(connection, timer, request)}};
  } catch (const UnsupportedCase& error) {
    return {{"type", "unsupported"}, {"text", error.what()}};
  } catch (const MemoryExhausted& error) {
    return {{"type", "out_of_memory"}, {"text", error.what()}};
  } catch (const std::bad_alloc&) {
    return {{"type", "out_of_memory"}, {"text", "the host has too little"}};
  } catch (const TargetFailure& error) {
    return {{"type", "failure"}, {"text", error.what()}};
  }
}

}  // namespace

int run_bench_worker(const std::vector<std::string>& arguments) noexcept {
  return exit_status_of("ulpfuzz-bench-worker", [&] {
    depend_on_supervisor(arguments);
    keep_freed_memory();
    Connection connection;
    const std::unique_ptr<bench::Timer> timer = bench::make_local_timer();
    connection.or_end([&] {
      while (!connection.channel.closed()) {
        if (const std::optional<std::string> line = connection.channel.receive(60))
          connection.channel.send(reply_to(connection, *timer, Json::parse(*line)));
      }
    });
    return kExitClean;
  });
}

}  // namespace ulpfuzz
