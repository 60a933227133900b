// ulpfuzz-worker: runs targets for a supervisor, which starts it with the descriptors of channel.hpp.
#include "cli/worker/worker.hpp"
#include "check/given_outputs.hpp"
#include "core/parallel.hpp"
#include "fuzz/job/search_job.hpp"
#include "kernels/runtime/status.hpp"
#include "minimize/repro/repro_source.hpp"
#include "worker/lane_pool.hpp"
#include "worker/profiler.hpp"
#include "worker/python/bridge.hpp"

namespace ulpfuzz {
namespace {

Json repro(Connection& connection, const Json& request) {
  const ReproSettings settings{
      request.at("name"),     request.at("passing"),
      request.at("attempts"), request.at("deadline"),
      request.at("remarks"),  earlier_calls_from_json(request.at(kEarlierCalls), case_from_json)};
  const std::vector<char> folder = request.at("folder");
  CaseRecorder::CurrentCase current(connection.recorder, 0, settings.deadline);
  current.begin(compact_text(request.at("case")));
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
void probe(Connection& connection, const Json& request, Checker& own_checker, std::optional<LanePool>& pool) {
  const Json& cases = request.at("cases");
  const LanePool::Task task = [&](Index number, int lane, Checker& checker) {
    CaseRecorder::CurrentCase current(connection.recorder, lane, request.at("deadline"));
    connection.or_end([&] {
      const Outcome outcome =
          connection.check(checker, current, case_from_json(cases[number]), effort_of(request)).outcome;
      connection.channel.send({{"type", "outcome"}, {"number", number}, {"outcome", to_json(outcome)}});
    });
  };
  if (request.at("lanes") == 1) {
    for (Index number = 0; number < std::ssize(cases); ++number) task(number, 0, own_checker);
    return;
  }
  if (!pool) pool.emplace(request.at("lanes").get<int>());
  pool->run(std::ssize(cases), task);
}

// A hash of the outputs, unless the call is refused or fails.
std::optional<std::uint64_t> call_once(Connection& connection, CaseRecorder::CurrentCase& current,
                                       Checker& checker, const EarlierCall& call, const std::string& text) {
  current.begin(text);
  std::optional<std::uint64_t> hash;
  connection.or_end([&] {
    connection.with_late_misuse_as_crash(call.test_case, [&] {
      hash = checker.call(harness_for(call.test_case.target), call.test_case, !call.same_memory);
      return CaseRun{};
    });
  });
  return hash;
}

Json check_after_earlier_calls(Connection& connection, const Json& request, Checker& checker) {
  CaseRecorder::CurrentCase current(connection.recorder, 0, request.at("deadline"));
  const Case test_case = case_from_json(request.at("case"));
  for (const EarlierCall& call : earlier_calls_from_json(request.at(kEarlierCalls), case_from_json)) {
    const std::string text = compact_text(to_json(call.test_case));
    for (Index done = 0; done < call.times; ++done) call_once(connection, current, checker, call, text);
  }
  current.begin(compact_text(request.at("case")));
  const CaseRun run = connection.or_end([&] {
    return connection.with_late_misuse_as_crash(
        test_case, [&] { return CaseRun{checker.check_one_call(harness_for(test_case.target), test_case)}; });
  });
  return {{"type", "outcome"}, {"outcome", to_json(run.outcome)}};
}

// Until a call fails or gives other bits than the first. The recorder counts them.
Json repeat_until_change(Connection& connection, const Json& request, Checker& checker) {
  CaseRecorder::CurrentCase current(connection.recorder, 0, request.at("deadline"));
  const EarlierCall call{case_from_json(request.at("case"))};
  const std::string text = compact_text(request.at("case"));
  const std::optional<std::uint64_t> first = call_once(connection, current, checker, call, text);
  const double until = monotonic_seconds() + request.at("seconds").get<double>();
  bool has_changed = false;
  for (Index left = request.at("times"); !has_changed && --left > 0 && monotonic_seconds() < until;)
    has_changed = call_once(connection, current, checker, call, text) != first;
  return {{"type", "repeated"}, {"has_changed", has_changed}};
}

void serve(Connection& connection) {
  Checker checker;
  std::optional<LanePool> pool;
  while (!connection.channel.closed()) {
    const std::optional<std::string> line = connection.channel.receive(60);
    if (!line) continue;
    const Json request = Json::parse(*line);
    if (request.at("type") == "search") return search(connection, request);
    if (request.at("type") == "describe") {
      const DeviceInfo& gpu = device(DeviceKind::gpu).info();
      connection.channel.send({{"type", "gpu"},
                               {"problem", gpu.problem},
                               {"name", gpu.name},
                               {"compute_capability", gpu.compute_capability}});
      continue;
    }
    if (request.at("type") == "python") {
      connection.channel.send({{"type", "started"}});
      connection.channel.send({{"type", "answer"}, {"answer", answer_from_python(request.at("request"))}});
      continue;
    }
    if (request.at("type") == "load") {
      harness_for(case_from_json(request.at("case")).target);
      continue;
    }
    if (request.at("type") == "repro") {
      connection.channel.send(repro(connection, request));
      continue;
    }
    if (request.at("type") == "profile") {
      connection.channel.send(answer_profile_request(connection.recorder, request));
      continue;
    }
    if (request.at("type") == "probe") {
      probe(connection, request, checker, pool);
      continue;
    }
    if (request.at("type") == "after") {
      connection.channel.send(check_after_earlier_calls(connection, request, checker));
      continue;
    }
    if (request.at("type") == "repeat") {
      connection.channel.send(repeat_until_change(connection, request, checker));
      continue;
    }
    CaseRecorder::CurrentCase current(connection.recorder, 0, request.at("deadline"));
    if (request.at("type") == "outputs") {
      current.begin(compact_text(request.at("case")));
      const Case test_case = case_from_json(request.at("case"));
      GivenOutputs outputs;
      for (const auto& [name, file] : request.at("outputs").items())
        outputs.push_back({name, {file.at("file"), file.at("array"), file.at("hash")}});
      const Outcome judged = check_given_outputs(checker, harness_for(test_case.target), test_case, outputs);
      connection.channel.send({{"type", "outcome"}, {"outcome", to_json(judged)}});
      continue;
    }
    const Outcome outcome =
        connection.check(checker, current, case_from_json(request.at("case")), effort_of(request)).outcome;
    connection.channel.send({{"type", "outcome"}, {"outcome", to_json(outcome)}});
  }
}

}  // namespace

int run_worker(const std::vector<std::string>& arguments) noexcept {
  return exit_status_of("ulpfuzz-worker", [&] {
    depend_on_supervisor(arguments);
    keep_freed_memory();
    Connection connection;
    connection.or_end([&] { serve(connection); });
    return kExitClean;
  });
}

}  // namespace ulpfuzz
