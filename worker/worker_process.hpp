// A worker as its supervisor sees it. Targets run only in workers, so the supervisor survives them.
#pragma once

#include <sys/types.h>

#include <optional>

#include "kernels/runtime/target.hpp"
#include "reference/judge/violation.hpp"
#include "worker/case_recorder.hpp"
#include "worker/channel.hpp"
#include "worker/gpu_binding.hpp"
#include "worker/interrupts.hpp"
#include "worker/memory_monitor.hpp"
#include "worker/requests.hpp"

namespace ulpfuzz {

// What a worker reported before it ended.
class WorkerError : public EnvironmentError {
 public:
  WorkerError(const std::string& text, const std::string& case_text)
      : EnvironmentError(case_text.empty() ? text : text + "\nin the case " + case_text),
        case_text_(case_text) {}

  const std::string& case_text() const { return case_text_; }

 private:
  std::string case_text_;
};

// The worker was killed from outside, or memory ran out, so nothing is known of the case.
class WorkerLost : public EnvironmentError {
 public:
  using EnvironmentError::EnvironmentError;
};

struct Death {
  std::string cause;
  std::optional<Violation> violation;  // a crash or a hang, if a target's code can be the cause
  std::vector<CaseRecorder::Suspect> suspects;
  bool from_outside = false;  // it was killed, or memory ran out
};

WorkerKind worker_kind_of(const Case& test_case);

class WorkerProcess {
 public:
  explicit WorkerProcess(WorkerSettings settings, WorkerKind kind = WorkerKind::native);

  // A Python worker that has only imported targets is as good as a new one, and the import can take ten
  // seconds. So the next Python worker takes its process over, if that has the same environment.
  static void pass_on(WorkerProcess&& worker);

  template <class Type>
  void send(const Type& message) {
    child_->channel.send(message);
  }

  // Waits briefly for a message. With none, the worker may have died, or been killed for missing a deadline.
  // Throws WorkerError and Interrupted, and the UnsupportedCase or TargetFailure that a request ended with.
  std::optional<Message> receive();

  // Sends the request and waits for its reply. Nothing if the worker dies first, or takes over `seconds`.
  // `on_other` gets the messages that come before the reply.
  template <class Request, class Reply = typename Request::Reply>
  std::optional<Reply> ask(const Request& request, double seconds = HUGE_VAL,
                           const std::function<void(const Message&)>& on_other = {}) {
    send(request);
    for (const double until = monotonic_seconds() + seconds; !death_ && monotonic_seconds() < until;) {
      const std::optional<Message> message = receive();
      if (message && (message->is<Reply>() || !on_other)) return message->as<Reply>();
      if (message) on_other(*message);
    }
    return std::nullopt;
  }

  // For a last, short exchange: from now on `receive` does not throw Interrupted.
  void ignore_interrupts() { heeds_interrupts_ = false; }

  WorkerKind kind() const { return kind_; }
  const std::optional<Death>& death() const { return death_; }
  const CaseRecorder& recorder() const { return child_->recorder; }

 private:
  enum class Reason { ended, overdue, too_large };

  struct Child {
    Child(const WorkerSettings& settings, WorkerKind kind, std::array<Descriptor, 2> socket);

    Words variables;
    CaseRecorder recorder;
    Channel channel;
    Process process;
  };

  // Stores this one, and returns the one that was stored.
  static std::unique_ptr<Child> exchange_idle(std::unique_ptr<Child> child);

  void take_notice(const Notice& notice);
  void record_death(Reason reason);

  WorkerSettings settings_;
  WorkerKind kind_;
  std::unique_ptr<Child> child_;
  MemoryMonitor memory_;
  std::string device_fault_;
  std::string starvation_;
  std::optional<Death> death_;
  bool heeds_interrupts_ = true;
};

// The start of the command that runs a worker inside Python. Throws EnvironmentError.
std::vector<std::string> python_worker_command();

}  // namespace ulpfuzz
