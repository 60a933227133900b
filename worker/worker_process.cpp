#include "worker/worker_process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <nlohmann/json.hpp>
#include <utility>

#include "check/harness.hpp"
#include "core/quantity.hpp"
#include "kernels/runtime/misuse.hpp"
#include "kernels/runtime/shared_library.hpp"
#include "kernels/runtime/sources.hpp"
#include "kernels/runtime/status.hpp"
#include "worker/trace_notice.hpp"

namespace ulpfuzz {
namespace {

constexpr double kWaitSeconds = 0.05;

// A worker that is stopped reads nothing, and must not hold up its supervisor for ever.
constexpr timeval kLongestSend{60, 0};

Words worker_command(WorkerKind kind) {
  Words words =
      kind == WorkerKind::python ? python_worker_command() : Words{private_folder() / "ulpfuzz-worker"};
  words.push_back(std::to_string(getpid()));
  return words;
}

// Throws if the reference of a user's op crashed or hung. If another lane was in a target's code, a crash
// could be either's, so it is left for reruns to decide.
void throw_if_due_to_reference(const Death& death, bool is_hang) {
  const auto at_fault = std::ranges::find_if(death.suspects, [&](const CaseRecorder::Suspect& suspect) {
    return suspect.in_reference && (is_hang ? suspect.is_overdue : &suspect == death.suspects.data());
  });
  if (at_fault == death.suspects.end()) return;
  throw WorkerError("the op's reference is at fault, and not the target: " +
                        (is_hang ? "it does not end in time" : death.cause),
                    Json::accept(at_fault->case_text) ? at_fault->case_text : "");
}

void require_for_start(bool succeeded) {
  if (!succeeded) throw EnvironmentError("cannot start a worker: " + errno_message());
}

// The supervisor's end, and the worker's.
std::array<Descriptor, 2> make_socket() {
  std::array<int, 2> ends{};
  require_for_start(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
  std::array<Descriptor, 2> socket{Descriptor(ends[0]), Descriptor(ends[1])};
  require_for_start(setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &kLongestSend, sizeof kLongestSend) == 0);
  return socket;
}

Process start_process(const WorkerSettings& settings, WorkerKind kind, int channel, int recorder) {
  const Descriptor log(settings.log.empty() ? fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)
                                            : open_log(settings.log));
  require_for_start(log.valid());
  // A target's printf must not get into the results, so stdout goes to the log too.
  return {worker_command(kind),
          {.descriptors = {{STDOUT_FILENO, log.get()},
                           {STDERR_FILENO, log.get()},
                           {kWorkerChannel, channel},
                           {kWorkerRecorder, recorder}},
           .variables = settings.variables()}};
}

}  // namespace

WorkerProcess::Child::Child(const WorkerSettings& settings, WorkerKind kind, std::array<Descriptor, 2> socket)
    : variables(settings.variables()),
      channel(std::move(socket[0])),
      process(start_process(settings, kind, socket[1].get(), recorder.descriptor())) {}

WorkerProcess::WorkerProcess(WorkerSettings settings, WorkerKind kind)
    : settings_(std::move(settings)), kind_(kind) {
  watch_for_suspensions();
  if (kind == WorkerKind::python) child_ = exchange_idle(nullptr);
  if (!child_ || child_->variables != settings_.variables() || child_->process.poll()) {
    child_ = std::make_unique<Child>(settings_, kind, make_socket());
  } else if (!settings_.log.empty()) {
    send(LogRequest{settings_.log});
  }
}

std::unique_ptr<WorkerProcess::Child> WorkerProcess::exchange_idle(std::unique_ptr<Child> child) {
  static std::mutex mutex;
  static std::unique_ptr<Child> idle;
  const std::scoped_lock lock(mutex);
  return std::exchange(idle, std::move(child));
}

void WorkerProcess::pass_on(WorkerProcess&& worker) {
  // A worker ends with the thread that started it.
  if (gettid() == getpid()) exchange_idle(std::move(worker.child_));
}

WorkerKind worker_kind_of(const Case& test_case) {
  return harness_for(test_case.target).target().worker_kind;
}

void WorkerProcess::take_notice(const Notice& notice) {
  switch (notice.cause) {
    case Notice::Cause::unsupported: throw UnsupportedCase(notice.text);
    case Notice::Cause::target_failure: throw TargetFailure(notice.text);
    case Notice::Cause::untraced: note_trace_problem(notice.text, settings_.log.empty()); return;
    case Notice::Cause::device_fault: device_fault_ = notice.text; return;
    case Notice::Cause::no_memory: starvation_ = notice.text; return;
    case Notice::Cause::error: break;
  }
  if (is_misuse(notice.text)) throw InputError(notice.text);
  throw WorkerError(notice.text, notice.case_text);
}

std::optional<Message> WorkerProcess::receive() {
  if (heeds_interrupts_) throw_if_interrupted(settings_.stop);
  if (death_) return std::nullopt;
  if (settings_.on_waiting) settings_.on_waiting(child_->recorder.is_compiling() ? "compiling" : "");
  std::optional<Message> message = child_->channel.receive(kWaitSeconds);
  if (message && message->is<Notice>()) {
    take_notice(message->as<Notice>());
    return std::nullopt;
  }
  // Deadlines are checked even while messages arrive, since other lanes go on beside one that hangs.
  if (!message && child_->channel.closed()) {
    record_death(Reason::ended);
  } else if (child_->recorder.overdue(last_resumption())) {
    record_death(Reason::overdue);
  } else if (memory_.is_over_limit(child_->process.id(), child_->recorder.earliest_entry())) {
    record_death(Reason::too_large);
  }
  return message;
}

void WorkerProcess::record_death(Reason reason) {
  const ProcessExit exit = child_->process.kill_and_wait();
  Death death{.suspects = child_->recorder.suspects()};
  const bool in_target = !death.suspects.empty() && death.suspects.front().in_target;
  const bool killed = exit.signal == SIGKILL;
  if (reason == Reason::too_large) {
    const std::string limit = describe_bytes(static_cast<double>(MemoryMonitor::limit()));
    if (in_target && memory_.grew_in_one_call()) {
      death.cause = "one call takes most of the limit of " + limit + " of host memory";
      death.violation = Violation{Kind::crash, Severity::defect, "host-memory", death.cause};
    } else {
      death.cause = "the worker grew past the limit of " + limit + " of host memory";
      death.from_outside = true;
    }
  } else if (reason == Reason::overdue && in_target) {
    death.cause =
        fmt::format("the call does not end within {:.3g} s", death.suspects.front().allowed_seconds);
    death.violation = Violation{Kind::hang, Severity::defect, "deadline", death.cause};
  } else if (!device_fault_.empty()) {
    death.cause = "a kernel faults: " + device_fault_;
    death.violation = Violation{Kind::crash, Severity::defect, "fault", death.cause};
  } else if (killed || !starvation_.empty()) {
    death.cause = starvation_.empty() ? "the worker was killed, perhaps for lack of memory" : starvation_;
    death.from_outside = true;
  } else {
    death.cause = "the process " + exit.ending();
    if (in_target) death.violation = Violation{Kind::crash, Severity::defect, "fault", death.cause};
  }
  // The same call has already ended well between guard bands. A write would mostly have shown there.
  const bool is_bad_address = device_fault_.empty()
                                  ? exit.signal == SIGSEGV
                                  : device_fault_.find("cudaErrorIllegalAddress") != std::string::npos;
  if (const std::optional<GuardPage> page = in_target ? death.suspects.front().guard_page : std::nullopt;
      page && is_bad_address && death.violation) {
    death.violation->symptom = symptom_of(*page);
    death.violation->summary = fmt::format("it {}, most likely by a load; where that is not mapped, {}",
                                           describe_stray_access(*page), death.cause);
  }
  if (death.violation && device_fault_.empty()) throw_if_due_to_reference(death, reason == Reason::overdue);
  if (death.violation && !death.suspects.empty()) {
    const CaseRecorder::Suspect& first = death.suspects.front();
    const bool has_problem = first.case_text.find(kReferenceFlag) != std::string::npos;
    if ((first.call > 0 || has_problem) && Json::accept(first.case_text)) {
      const Case test_case = case_from_json(Json::parse(first.case_text));
      const Harness& harness = harness_for(test_case.target);
      excuse_if_not_promised(harness.op(), test_case, *death.violation);
      if (const CompositeOp* pipeline = harness.pipeline())
        pipeline->name_stage(test_case, first.call, *death.violation);
    }
  }
  death_ = std::move(death);
}

std::vector<std::string> python_worker_command() {
  const std::string chosen = variable_named("ULPFUZZ_PYTHON");
  // In a wheel, the installed tree lies inside the package.
  for (const char* package : {"python/ulpfuzz", "../../.."}) {
    const std::filesystem::path script = private_folder() / package / "_start_worker.py";
    if (exists(script)) return {chosen.empty() ? "python3" : chosen, script.lexically_normal()};
  }
  throw EnvironmentError("the Python package is missing from " + private_folder().string());
}

}  // namespace ulpfuzz
