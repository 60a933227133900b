// A worker's answers to the requests of requests.hpp.
#include <unistd.h>

#include "check/profile/measurement.hpp"
#include "worker/lane_pool.hpp"
#include "worker/server.hpp"

namespace ulpfuzz {
namespace {

// The checkers keep their memory and library handles from one request to the next.
struct Checkers {
  Checker own;
  std::optional<LanePool> pool;
};
using KeptCheckers = std::shared_ptr<Checkers>;

void check_cases(const KeptCheckers& kept, Connection& connection, const CheckRequest& request) {
  const LanePool::Task task = [&](Index number, int lane, Checker& checker) {
    CaseRecorder::CurrentCase current(connection.recorder, lane, request.deadline);
    connection.channel.send(OutcomeReply{
        connection.check(checker, current, request.cases[number], request.effort, request.uses_guard_pages),
        number});
  };
  if (request.lanes == 1) {
    for (Index number = 0; number < std::ssize(request.cases); ++number) task(number, 0, kept->own);
    return;
  }
  if (!kept->pool) kept->pool.emplace(request.lanes);
  kept->pool->run(std::ssize(request.cases), task);
}

// A hash of the outputs, unless the call is refused or fails.
std::optional<std::uint64_t> call_once(Connection& connection, CaseRecorder::CurrentCase& current,
                                       Checker& checker, const EarlierCall& call) {
  std::optional<std::uint64_t> hash;
  connection.run_case(current, call.test_case, [&](const Harness& harness) {
    hash = checker.call(harness, call.test_case, !call.same_memory);
    return CaseRun{};
  });
  return hash;
}

OutcomeReply check_after_earlier_calls(const KeptCheckers& kept, Connection& connection,
                                       const CheckAfterRequest& request) {
  CaseRecorder::CurrentCase current(connection.recorder, 0, request.deadline);
  for (const EarlierCall& call : request.earlier) {
    for (Index done = 0; done < call.times; ++done) call_once(connection, current, kept->own, call);
  }
  const auto check_it = [&](const Harness& harness) {
    return CaseRun{kept->own.check_one_call(harness, request.test_case)};
  };
  return {connection.run_case(current, request.test_case, check_it).outcome};
}

RepeatReply repeat_until_change(const KeptCheckers& kept, Connection& connection,
                                const RepeatRequest& request) {
  CaseRecorder::CurrentCase current(connection.recorder, 0, request.deadline);
  const EarlierCall call{request.test_case};
  const std::optional<std::uint64_t> first = call_once(connection, current, kept->own, call);
  const double until = monotonic_seconds() + request.seconds;
  for (Index left = request.most_calls; --left > 0 && monotonic_seconds() < until;) {
    if (call_once(connection, current, kept->own, call) != first) return {true};
  }
  return {false};
}

}  // namespace

void add_check_handlers(RequestHandlers& handlers) {
  const auto kept = std::make_shared<Checkers>();
  handlers.add<CheckRequest>(std::bind_front(check_cases, kept));
  handlers.add<CheckAfterRequest>(std::bind_front(check_after_earlier_calls, kept));
  handlers.add<RepeatRequest>(std::bind_front(repeat_until_change, kept));
  handlers.add<CheckOutputsRequest>([kept](Connection& connection, const CheckOutputsRequest& request) {
    CaseRecorder::CurrentCase current(connection.recorder, 0, request.deadline);
    const auto check_them = [&](const Harness& harness) {
      return CaseRun{check_given_outputs(kept->own, harness, request.test_case, request.outputs)};
    };
    return OutcomeReply{connection.run_case(current, request.test_case, check_them).outcome};
  });
  handlers.add<ProfileRequest>([](Connection& connection, const ProfileRequest& request) {
    CaseRecorder::CurrentCase current(connection.recorder, 0, request.deadline);
    current.begin(compact_text(to_json(request.test_case)));
    return ProfileReply{measure_profile(request.test_case, request.violation)};
  });
  handlers.add<DeviceRequest>(
      [](Connection& /*connection*/, const DeviceRequest& request) { return device(request.device).info(); });
  handlers.add<LogRequest>([](Connection& /*connection*/, const LogRequest& request) {
    const Descriptor log(open_log(request.log));
    if (!log.valid() || dup2(log.get(), STDOUT_FILENO) < 0 || dup2(log.get(), STDERR_FILENO) < 0)
      throw EnvironmentError("a worker cannot write to its log: " + errno_message());
  });
  handlers.add<LoadRequest>([](Connection& /*connection*/, const LoadRequest& /*request*/) {});
}

}  // namespace ulpfuzz
