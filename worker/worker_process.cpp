#include "worker/worker_process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <nlohmann/json.hpp>
#include <utility>

#include "check/harness.hpp"
#include "core/quantity.hpp"
#include "kernels/runtime/misuse.hpp"
#include "kernels/runtime/shared_library.hpp"
#include "worker/gpu_binding.hpp"
#include "worker/trace_notice.hpp"

namespace ulpfuzz {
namespace {

constexpr double kWaitSeconds = 0.05;

// A worker that is stopped reads nothing, and must not hold up its supervisor for ever.
constexpr timeval kLongestSend{60, 0};

void check_spawn(int error) {
  if (error != 0) throw EnvironmentError("cannot start a worker: " + std::generic_category().message(error));
}

// A copy whose number none of the worker's fixed descriptors has.
Descriptor out_of_the_way(int descriptor) {
  Descriptor copy(fcntl(descriptor, F_DUPFD_CLOEXEC, kWorkerRecorder + 1));
  check_spawn(copy.valid() ? 0 : errno);
  return copy;
}

std::vector<std::string> worker_command(WorkerKind worker_kind, std::string_view program) {
  std::vector<std::string> words =
      worker_kind == WorkerKind::python ? python_worker_command() : std::vector<std::string>();
  words.push_back(words.empty() ? (private_folder() / program).string() : std::string(program));
  words.push_back(std::to_string(getpid()));
  return words;
}

pid_t spawn_worker(std::vector<std::string> command, int channel, int recorder,
                   const std::filesystem::path& log) {
  const Descriptor channel_copy = out_of_the_way(channel);
  const Descriptor recorder_copy = out_of_the_way(recorder);
  posix_spawn_file_actions_t actions;
  check_spawn(posix_spawn_file_actions_init(&actions));
  const std::unique_ptr<posix_spawn_file_actions_t, int (*)(posix_spawn_file_actions_t*)> owned(
      &actions, posix_spawn_file_actions_destroy);
  check_spawn(posix_spawn_file_actions_adddup2(&actions, channel_copy.get(), kWorkerChannel));
  check_spawn(posix_spawn_file_actions_adddup2(&actions, recorder_copy.get(), kWorkerRecorder));
  if (!log.empty()) {
    check_spawn(posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(),
                                                 O_WRONLY | O_CREAT | O_APPEND, 0666));
  }
  // A target's printf must not get into the results.
  check_spawn(posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO));

  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t id = -1;
  const int error =
      posix_spawnp(&id, arguments[0], &actions, nullptr, arguments.data(), ChildEnvironment().get());
  if (error != 0) {
    throw EnvironmentError(fmt::format("cannot start a worker with {}: {}", command.front(),
                                       std::generic_category().message(error)));
  }
  return id;
}

// While another lane was in a target's code, a crash may be either's, and reruns must tell.
void throw_if_due_to_reference(const Death& death, bool is_hang) {
  const auto blamed = std::ranges::find_if(death.suspects, [&](const CaseRecorder::Suspect& suspect) {
    return suspect.in_reference && (is_hang ? suspect.is_overdue : &suspect == death.suspects.data());
  });
  if (blamed == death.suspects.end()) return;
  throw WorkerError("the op's reference is at fault, and not the target: " +
                        (is_hang ? "it does not end in time" : death.cause),
                    Json::accept(blamed->case_text) ? blamed->case_text : "");
}

}  // namespace

WorkerProcess::WorkerProcess(const std::filesystem::path& log, WorkerKind worker_kind,
                             std::string_view program)
    : kind_(worker_kind) {
  watch_for_suspensions();
  std::array<int, 2> ends{};
  check_spawn(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? 0 : errno);
  channel_ = std::make_unique<Channel>(Descriptor(ends[0]));
  const Descriptor far_end(ends[1]);
  check_spawn(setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &kLongestSend, sizeof kLongestSend) == 0 ? 0
                                                                                                    : errno);
  id_ = spawn_worker(worker_command(worker_kind, program), far_end.get(), recorder_.descriptor(),
                     log.empty() ? seat_of_this_thread().log : log);
}

WorkerKind worker_kind_of(const Case& test_case) {
  return harness_for(test_case.target).target().worker_kind;
}

WorkerProcess::~WorkerProcess() {
  if (id_ > 0) kill_and_wait();
}

int WorkerProcess::kill_and_wait() {
  // One that is already ending keeps the status that it had.
  kill(id_, SIGKILL);
  int status = 0;
  while (waitpid(id_, &status, 0) < 0 && errno == EINTR) {
  }
  id_ = -1;
  return status;
}

bool WorkerProcess::receive(Json& message) {
  throw_if_interrupted();
  if (death_) return false;
  const std::optional<std::string> line = channel_->receive(kWaitSeconds);
  if (line) {
    // A target's stray write can damage a message, and then its worker is of no more use.
    message = Json::parse(*line, nullptr, false);
    if (!message.is_object() || !message.contains("type"))
      throw WorkerError("a worker sent a damaged message", "");
    const Json& type = message["type"];
    if (type == "error" && is_misuse(text_from(message.at("text"))))
      throw InputError(text_from(message["text"]));
    if (type == "error") throw WorkerError(message.at("text"), message.at("case"));
    if (type == "untraced") {
      note_trace_problem(message.at("text"));
      return false;
    }
    if (type == "fault" || type == "starved") {
      (type == "fault" ? device_fault_ : starvation_) = message.at("text");
      return false;
    }
  }
  // Also while messages come: other lanes go on beside one that hangs.
  if (!line && channel_->closed()) {
    record_death(Reason::ended);
  } else if (recorder_.overdue(last_resumption())) {
    record_death(Reason::overdue);
  } else if (memory_.is_over_limit(id_, recorder_.earliest_entry())) {
    record_death(Reason::too_large);
  }
  return line.has_value();
}

void WorkerProcess::record_death(Reason reason) {
  const int status = kill_and_wait();
  Death death{.suspects = recorder_.suspects()};
  const bool in_target = !death.suspects.empty() && death.suspects.front().in_target;
  const bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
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
    death.cause = WIFSIGNALED(status)
                      ? fmt::format("the process dies of SIG{}", sigabbrev_np(WTERMSIG(status)))
                      : fmt::format("the process exits with status {}", WEXITSTATUS(status));
    if (in_target) death.violation = Violation{Kind::crash, Severity::defect, "fault", death.cause};
  }
  if (death.violation && device_fault_.empty()) throw_if_due_to_reference(death, reason == Reason::overdue);
  if (death.violation && !death.suspects.empty()) {
    const CaseRecorder::Suspect& first = death.suspects.front();
    if (first.call > 0 && Json::accept(first.case_text)) {
      const Case test_case = case_from_json(Json::parse(first.case_text));
      if (const CompositeOp* pipeline = harness_for(test_case.target).pipeline())
        pipeline->name_stage(test_case, first.call, *death.violation);
    }
  }
  death_ = std::move(death);
}

std::vector<std::string> python_worker_command() {
  const char* chosen = std::getenv("ULPFUZZ_PYTHON");  // NOLINT(concurrency-mt-unsafe): nothing sets one
  // In a wheel, the installed tree lies inside the package.
  for (const char* package : {"python/ulpfuzz", "../../.."}) {
    const std::filesystem::path script = private_folder() / package / "_start_worker.py";
    if (exists(script))
      return {chosen != nullptr && *chosen != '\0' ? chosen : "python3", script.lexically_normal()};
  }
  throw EnvironmentError("the Python package is missing from " + private_folder().string());
}

}  // namespace ulpfuzz
