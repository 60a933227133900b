// ulpfuzz-worker: runs targets for a supervisor, which starts it with the descriptors of channel.hpp.
#include "fuzz/programs/worker.hpp"
#include "core/parallel.hpp"
#include "fuzz/campaign/lane_pool.hpp"
#include "fuzz/check/given_outputs.hpp"
#include "fuzz/profile/profiler.hpp"
#include "fuzz/programs/search_job.hpp"
#include "fuzz/python/bridge.hpp"
#include "fuzz/repro/repro_source.hpp"
#include "kernels/runtime/status.hpp"

namespace ulpfuzz {
namespace {

Json repro(Link& link, const Json& request) {
  const ReproSettings settings{request.at("name"), request.at("passing"), request.at("attempts"),
                               request.at("deadline"), request.at("remarks")};
  const std::vector<char> folder = request.at("folder");
  FlightRecorder::Flight flight(link.recorder, 0, settings.deadline);
  flight.take_off(compact_text(request.at("case")));
  try {
    const std::filesystem::path source =
        write_repro(case_from_json(request.at("case")), violation_from_json(request.at("violation")),
                    std::string(folder.begin(), folder.end()), settings);
    return {{"type", "repro"}, {"file", source.filename().string()}};
  } catch (const UnsupportedCase& error) {
    return {{"type", "repro"}, {"unsupported", error.what()}};
  } catch (const TargetFailure& error) {
    return {{"type", "repro"},
            {"unsupported", std::string("the target fails before it gives its call: ") + error.what()}};
  }
}

Effort effort_of(const Json& request) {
  return request.value("thorough", true) ? Effort::thorough : Effort::search;
}

// On one lane the cases are answered in order, so that the first without an answer is the one that crashed.
void probe(Link& link, const Json& request, Checker& own_checker, std::optional<LanePool>& pool) {
  const Json& cases = request.at("cases");
  const LanePool::Task task = [&](Index number, int lane, Checker& checker) {
    FlightRecorder::Flight flight(link.recorder, lane, request.at("deadline"));
    link.or_end([&] {
      const Outcome outcome =
          link.check(checker, flight, case_from_json(cases[number]), effort_of(request)).outcome;
      link.channel.send({{"type", "outcome"}, {"number", number}, {"outcome", to_json(outcome)}});
    });
  };
  if (request.at("lanes") == 1) {
    for (Index number = 0; number < std::ssize(cases); ++number) task(number, 0, own_checker);
    return;
  }
  if (!pool) pool.emplace(request.at("lanes").get<int>());
  pool->run(std::ssize(cases), task);
}

void serve(Link& link) {
  Checker checker;
  std::optional<LanePool> pool;
  while (!link.channel.closed()) {
    const std::optional<std::string> line = link.channel.receive(60);
    if (!line) continue;
    const Json request = Json::parse(*line);
    if (request.at("type") == "search") return search(link, request);
    if (request.at("type") == "describe") {
      const DeviceInfo& gpu = device(DeviceKind::cuda).info();
      link.channel.send({{"type", "gpu"},
                         {"problem", gpu.problem},
                         {"name", gpu.name},
                         {"compute_capability", gpu.compute_capability}});
      continue;
    }
    if (request.at("type") == "python") {
      link.channel.send({{"type", "started"}});
      link.channel.send({{"type", "answer"}, {"answer", answer_from_python(request.at("request"))}});
      continue;
    }
    if (request.at("type") == "load") {
      subject_named(case_from_json(request.at("case")).target);
      continue;
    }
    if (request.at("type") == "repro") {
      link.channel.send(repro(link, request));
      continue;
    }
    if (request.at("type") == "profile") {
      link.channel.send(answer_profile_request(link.recorder, request));
      continue;
    }
    if (request.at("type") == "probe") {
      probe(link, request, checker, pool);
      continue;
    }
    FlightRecorder::Flight flight(link.recorder, 0, request.at("deadline"));
    if (request.at("type") == "outputs") {
      flight.take_off(compact_text(request.at("case")));
      const Outcome judged = judge_given_outputs(case_from_json(request.at("case")),
                                                 given_outputs_from_json(request.at("outputs")));
      link.channel.send({{"type", "outcome"}, {"outcome", to_json(judged)}});
      continue;
    }
    const Outcome outcome =
        link.check(checker, flight, case_from_json(request.at("case")), effort_of(request)).outcome;
    link.channel.send({{"type", "outcome"}, {"outcome", to_json(outcome)}});
  }
}

}  // namespace

int run_worker(const std::vector<std::string>& arguments) noexcept {
  return exit_status_of("ulpfuzz-worker", [&] {
    depend_on_supervisor(arguments);
    keep_freed_memory();
    Link link;
    link.or_end([&] { serve(link); });
    return kExitClean;
  });
}

}  // namespace ulpfuzz
