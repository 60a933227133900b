#include "worker/connection.hpp"

#include "kernels/runtime/misuse.hpp"
#include "kernels/runtime/status.hpp"

namespace ulpfuzz {

void Connection::end_with_current_exception(std::string_view case_text) {
  try {
    throw;
  } catch (const DeviceFault& fault) {
    send_and_end(Notice{Notice::Cause::device_fault, fault.what()});
  } catch (const MemoryExhausted& error) {
    send_and_end(Notice{Notice::Cause::no_memory, error.what()});
  } catch (const std::bad_alloc&) {
    send_and_end(Notice{Notice::Cause::no_memory, "the host is out of memory"});
  } catch (const std::exception& error) {
    send_and_end(Notice{Notice::Cause::error, error.what(), std::string(case_text.substr(0, kLongestInput))});
  }
}

CaseRun Connection::run_case(CaseRecorder::CurrentCase& current, const Case& test_case,
                             const std::function<CaseRun(const Harness&)>& body) {
  const std::string text = compact_text(to_json(test_case));
  current.begin(text);
  const auto run_it = [&]() -> CaseRun {
    const Harness& harness = harness_for(test_case.target);
    try {
      CaseRun run = body(harness);
      if (run.outcome.status == Status::judged) report_trace_problem(harness.target());
      return run;
    } catch (const InputError& error) {
      // A Python function may return the wrong shape or dtype because of state that earlier cases left. So
      // after a worker's first case that counts as a crash, and a fresh worker tells if it is a misuse.
      const std::string_view why = error.what();
      if (!is_misuse(why) || harness.target().worker_kind != WorkerKind::python ||
          recorder.cases_begun() == 1)
        throw;
      const std::string summary = "the call fails:" + std::string(why.substr(why.find(':') + 1));
      return {{.violations = {{Kind::crash, Severity::defect, "error", summary}}}};
    }
  };
  return or_end(run_it, text);
}

Outcome Connection::check(Checker& checker, CaseRecorder::CurrentCase& current, const Case& test_case,
                          Effort effort, bool uses_guard_pages) {
  const auto check_it = [&](const Harness& harness) {
    return CaseRun{checker.check(harness, test_case, effort, uses_guard_pages)};
  };
  return run_case(current, test_case, check_it).outcome;
}

void Connection::report_trace_problem(const Target& target) {
  if (has_reported_tracing_) return;
  const std::string& problem = device(target.device).info().trace_problem;
  if (!problem.empty() && !has_reported_tracing_.exchange(true))
    channel.send(Notice{Notice::Cause::untraced, problem});
}

}  // namespace ulpfuzz
