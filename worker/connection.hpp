// A worker's side of its connection to the supervisor.
#pragma once

#include "check/checker.hpp"
#include "worker/case_recorder.hpp"
#include "worker/channel.hpp"
#include "worker/requests.hpp"

#include <atomic>

namespace ulpfuzz {

class Connection {
 public:
  Connection() : channel(Descriptor(kWorkerChannel)), recorder(Descriptor(kWorkerRecorder)) {}

  // Skips clean-up: other lanes may be stuck in a broken context, and libFuzzer takes exit() for a crash.
  template <class Type>
  [[noreturn]] void send_and_end(const Type& message) {
    channel.send(message);
    std::_Exit(0);
  }

  // If `body` throws, the supervisor is told why and the process ends, with the current case still on record.
  template <class Body>
  auto or_end(Body body, std::string_view case_text = {}) noexcept {  // NOLINT(bugprone-exception-escape)
    try {
      return body();
    } catch (...) {
      end_with_current_exception(case_text);
    }
  }

  // Puts the case on record, and runs `body`, which checks it.
  CaseRun run_case(CaseRecorder::CurrentCase& current, const Case& test_case,
                   const std::function<CaseRun(const Harness&)>& body);

  Outcome check(Checker& checker, CaseRecorder::CurrentCase& current, const Case& test_case, Effort effort,
                bool uses_guard_pages);

  // Call it after a case has run, because a device only starts to trace when its first queue is made.
  void report_trace_problem(const Target& target);

  Channel channel;
  CaseRecorder recorder;

 private:
  [[noreturn]] void end_with_current_exception(std::string_view case_text);

  std::atomic<bool> has_reported_tracing_ = false;
};

}  // namespace ulpfuzz
