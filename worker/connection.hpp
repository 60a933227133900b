// A worker's line to its supervisor.
#pragma once

#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <nlohmann/json.hpp>

#include "check/checker.hpp"
#include "core/case_json.hpp"
#include "kernels/runtime/misuse.hpp"
#include "kernels/runtime/status.hpp"
#include "worker/case_recorder.hpp"
#include "worker/channel.hpp"

namespace ulpfuzz {

// Ctrl-C reaches the whole process group, but stopping is the supervisor's decision. Crashes are expected.
inline void depend_on_supervisor(const std::vector<std::string>& arguments) {
  const rlimit no_core_files{0, 0};
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || std::signal(SIGINT, SIG_IGN) == SIG_ERR ||
      std::signal(SIGTERM, SIG_IGN) == SIG_ERR || std::signal(SIGHUP, SIG_IGN) == SIG_ERR ||
      setrlimit(RLIMIT_CORE, &no_core_files) != 0) {
    throw EnvironmentError("cannot set up a worker: " + errno_message());
  }
  if (arguments.size() != 2 || arguments[1] != std::to_string(getppid()))
    throw InputError("only ulpfuzz starts this program");
  // When memory runs out, the kernel should end a worker, and not the supervisor or someone else's job.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
}

class Connection {
 public:
  Connection() : channel(Descriptor(kWorkerChannel)), recorder(Descriptor(kWorkerRecorder)) {}

  // With no clean-up: other lanes may be stuck in a broken context, and libFuzzer takes exit() for a crash.
  [[noreturn]] void send_and_end(const Json& message) {
    channel.send(message);
    std::_Exit(0);
  }

  template <class Body>
  auto or_end(Body body, std::string_view context = {}) noexcept {  // NOLINT(bugprone-exception-escape)
    try {
      return body();
    } catch (const DeviceFault& fault) {
      send_and_end({{"type", "fault"}, {"text", fault.what()}});
    } catch (const MemoryExhausted& error) {
      send_and_end({{"type", "starved"}, {"text", error.what()}});
    } catch (const std::bad_alloc&) {
      send_and_end({{"type", "starved"}, {"text", "the host is out of memory"}});
    } catch (const std::exception& error) {
      send_and_end({{"type", "error"}, {"text", error.what()}, {"case", context}});
    }
  }

  // A function's result may have the wrong shape or dtype because of state that earlier cases have left. So
  // after the first case that is only a suspected crash, and a fresh worker tells whether it is a misuse.
  template <class Body>
  CaseRun with_late_misuse_as_crash(const Case& test_case, Body body) const {
    try {
      return body();
    } catch (const InputError& error) {
      const std::string_view text = error.what();
      const bool is_python = harness_for(test_case.target).target().worker_kind == WorkerKind::python;
      if (!is_misuse(text) || !is_python || recorder.cases_begun() == 1) throw;
      const std::string summary = "the call fails:" + std::string(text.substr(text.find(':') + 1));
      return {{.violations = {{Kind::crash, Severity::defect, "error", summary}}}};
    }
  }

  // An exception ends the process inside `or_end`, while the flight is still on record.
  CaseRun check(Checker& checker, CaseRecorder::CurrentCase& current, const Case& test_case, Effort effort,
                bool shows = false) {
    const std::string text = compact_text(to_json(test_case));
    current.begin(text);
    return or_end(
        [&] {
          CaseRun run = with_late_misuse_as_crash(test_case, [&] {
            return shows ? checker.check_and_show(harness_for(test_case.target), test_case)
                         : CaseRun{checker.check(harness_for(test_case.target), test_case, effort)};
          });
          if (run.outcome.status == Status::judged) report_trace_problem(test_case);
          return run;
        },
        std::string_view(text).substr(0, kLongestInput));
  }

  // After a case has run, because a device starts to trace when its first queue is made.
  void report_trace_problem(const Case& test_case) {
    if (has_reported_tracing_) return;
    const DeviceKind kind = harness_for(test_case.target).target().device;
    const std::string& problem = device(kind).info().trace_problem;
    if (!problem.empty() && !has_reported_tracing_.exchange(true))
      channel.send({{"type", "untraced"}, {"text", problem}});
  }

  Channel channel;
  CaseRecorder recorder;

 private:
  std::atomic<bool> has_reported_tracing_ = false;
};

}  // namespace ulpfuzz
