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
std::shared_ptr<FlightRecorder::Flight> begin_flight(Link& link, int lane, const Json& request) {
  auto flight = std::make_shared<FlightRecorder::Flight>(link.recorder, lane, request.at("deadline"));
  flight->take_off(text_from(request.at("type")));
  return flight;
}

Json sweep(Link& link, const Json& request) {
  if (request.contains("source")) choose_source(source_from_json(request["source"]));
  bench::SweepJob job{request.at("dtype")};
  if (request.contains("range")) job.range = {real_from(request["range"][0]), real_from(request["range"][1])};
  double reported = 0;
  const bench::SweepLanes lanes{request.at("lanes"),
                                [&](int lane) { return begin_flight(link, lane, request); },
                                [&](double done) {
                                  if (done < reported + kProgressStep) return;
                                  reported = done;
                                  link.channel.send({{"type", "progress"}, {"done", done}});
                                }};
  return to_json(bench::run_sweep(subject_named(text_from(request.at("target"))), job, lanes));
}

Json measure(Link& link, bench::Measurer& measurer, const Json& request) {
  const Json& type = request.at("type");
  set_only_timed(type == "time");
  if (type == "sweep") return sweep(link, request);
  const auto flight = begin_flight(link, 0, request);
  if (type == "inspect") {
    const Case item = case_from_json(request.at("case"));
    Json row = to_json(measurer.inspect(item));
    link.report_trace_problem(item);
    return row;
  }
  if (type == "time") {
    const bench::Burst burst = measurer.time(request.at("number"), case_from_json(request.at("case")),
                                             request.at("calls"), request.at("cold"));
    return {{"seconds", burst.seconds},
            {"wall_seconds", burst.wall_seconds},
            {"throttled", burst.throttled},
            {"arithmetic", burst.arithmetic}};
  }
  if (type == "survey") {
    const bench::DeviceSurvey survey = measurer.survey(request.at("device"));
    return {{"copy", survey.copy_bytes_per_second},
            {"cache", survey.cache_bytes},
            {"throttle_problem", survey.throttle_problem}};
  }
  measurer.forget();
  return {};
}

Json reply_to(Link& link, bench::Measurer& measurer, const Json& request) {
  try {
    return {{"type", "value"}, {"value", measure(link, measurer, request)}};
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
    Link link;
    const std::unique_ptr<bench::Measurer> measurer = bench::make_local_measurer();
    link.or_end([&] {
      while (!link.channel.closed()) {
        if (const std::optional<std::string> line = link.channel.receive(60))
          link.channel.send(reply_to(link, *measurer, Json::parse(*line)));
      }
    });
    return kExitClean;
  });
}

}  // namespace ulpfuzz
