// A worker as its supervisor sees it. Targets run only in workers, so the supervisor survives them.
#pragma once

#include <sys/types.h>

#include <optional>

#include "kernels/runtime/target.hpp"
#include "reference/judge/violation.hpp"
#include "worker/case_recorder.hpp"
#include "worker/channel.hpp"
#include "worker/interrupts.hpp"
#include "worker/memory_monitor.hpp"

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
  // What it prints goes to the end of `log`; if that is empty, to the log of this thread's seat, or to
  // stderr.
  explicit WorkerProcess(const std::filesystem::path& log, WorkerKind worker_kind = WorkerKind::native,
                         std::string_view program = "ulpfuzz-worker");

  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  void send(const Json& message) { channel_->send(message); }

  // Waits briefly for a message. With none, the worker may have died, or been killed for missing a deadline.
  // Throws WorkerError and Interrupted.
  bool receive(Json& message);

  WorkerKind worker_kind() const { return kind_; }
  const std::optional<Death>& death() const { return death_; }

  // The cases that its lanes last noted.
  std::vector<CaseRecorder::Suspect> running_cases() const { return recorder_.suspects(); }
  const CaseRecorder& recorder() const { return recorder_; }

 private:
  enum class Reason { ended, overdue, too_large };

  int kill_and_wait();
  void record_death(Reason reason);

  WorkerKind kind_;
  CaseRecorder recorder_;
  std::unique_ptr<Channel> channel_;
  pid_t id_ = -1;
  MemoryMonitor memory_;
  std::string device_fault_;
  std::string starvation_;
  std::optional<Death> death_;
};

// The start of the command that runs a worker inside Python. Throws EnvironmentError.
std::vector<std::string> python_worker_command();

}  // namespace ulpfuzz
