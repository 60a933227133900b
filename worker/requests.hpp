// This layer's messages; the search, minimiser and benchmark add their own. A request names its `Reply`.
#pragma once

#include <fcntl.h>

#include "check/earlier_calls.hpp"
#include "check/given_outputs.hpp"
#include "check/profile/error_profile.hpp"
#include "worker/message.hpp"

namespace ulpfuzz {

template <>
inline constexpr auto kJsonReader<Profiled> = profiled_from_json;
template <>
inline constexpr auto kJsonReader<GivenOutputs> = given_outputs_from_json;
ULPFUZZ_MESSAGE(EarlierCall, test_case, times, same_memory)
ULPFUZZ_MESSAGE(DeviceInfo, problem, name, compute_capability, memory, driver, trace_problem)

struct OutcomeReply {
  Outcome outcome;
  Index number = 0;  // of the case, in its request
};
ULPFUZZ_MESSAGE(OutcomeReply, outcome, number)

// Each case gets a reply. On one lane they come in order, so the first without one is the case that crashed.
struct CheckRequest {
  using Reply = OutcomeReply;
  std::vector<Case> cases;
  Effort effort;
  double deadline;
  int lanes = 1;
  bool uses_guard_pages = true;
};
ULPFUZZ_MESSAGE(CheckRequest, cases, effort, deadline, lanes, uses_guard_pages)

// One call of the case, after the earlier ones.
struct CheckAfterRequest {
  using Reply = OutcomeReply;
  Case test_case;
  EarlierCalls earlier;
  double deadline;
};
ULPFUZZ_MESSAGE(CheckAfterRequest, test_case, earlier, deadline)

struct CheckOutputsRequest {
  using Reply = OutcomeReply;
  Case test_case;
  GivenOutputs outputs;
  double deadline;
};
ULPFUZZ_MESSAGE(CheckOutputsRequest, test_case, outputs, deadline)

struct RepeatReply {
  bool has_changed;
};
ULPFUZZ_MESSAGE(RepeatReply, has_changed)

// Repeats the call until one fails, or gives other bits than the first. The CaseRecorder counts the calls.
struct RepeatRequest {
  using Reply = RepeatReply;
  Case test_case;
  Index most_calls;
  double seconds;
  double deadline;
};
ULPFUZZ_MESSAGE(RepeatRequest, test_case, most_calls, seconds, deadline)

struct ProfileReply {
  Profiled profiled;
};
ULPFUZZ_MESSAGE(ProfileReply, profiled)

struct ProfileRequest {
  using Reply = ProfileReply;
  Case test_case;
  Violation violation;
  double deadline;
};
ULPFUZZ_MESSAGE(ProfileRequest, test_case, violation, deadline)

struct DeviceRequest {
  using Reply = DeviceInfo;
  DeviceKind device;
};
ULPFUZZ_MESSAGE(DeviceRequest, device)

// Has no reply. Reading the case loads its target, which is all that is wanted.
struct LoadRequest {
  Case test_case;
};
ULPFUZZ_MESSAGE(LoadRequest, test_case)

// What a worker may send at any time.
struct Notice {
  enum class Cause {
    unsupported,  // this and the next end the request, in place of its reply
    target_failure,
    untraced,      // launched kernels cannot be named
    device_fault,  // this and the rest end the worker
    no_memory,
    error,
  };
  Cause cause;
  std::string text;
  std::string case_text;
};
ULPFUZZ_MESSAGE(Notice, cause, text, case_text)

// From now on, what the worker prints goes to the end of this file. It has no reply.
struct LogRequest {
  std::filesystem::path log;
};
ULPFUZZ_MESSAGE(LogRequest, log)

inline int open_log(const std::filesystem::path& log) {
  return open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
}

}  // namespace ulpfuzz
