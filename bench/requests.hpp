// The messages between `bench` or `sweep` and its worker.
#pragma once

#include "bench/sweep/sweep.hpp"
#include "bench/timing/timer.hpp"
#include "worker/message.hpp"

template <>
inline constexpr auto ulpfuzz::kJsonReader<ulpfuzz::bench::Row> = ulpfuzz::bench::row_from_json;
template <>
inline constexpr auto ulpfuzz::kJsonReader<ulpfuzz::bench::Sweep> = ulpfuzz::bench::sweep_from_json;

namespace ulpfuzz::bench {

ULPFUZZ_MESSAGE(Burst, seconds, wall_seconds, throttled, arithmetic)
ULPFUZZ_MESSAGE(DeviceSurvey, copy_bytes_per_second, cache_bytes, throttle_problem)
ULPFUZZ_MESSAGE(InputRange, low, high)
ULPFUZZ_MESSAGE(SweepJob, dtype, range)

struct RowReply {
  Row row;
};
ULPFUZZ_MESSAGE(RowReply, row)

struct InspectRequest {
  using Reply = RowReply;
  Case test_case;
  double deadline;
};
ULPFUZZ_MESSAGE(InspectRequest, test_case, deadline)

struct TimeRequest {
  using Reply = Burst;
  Index number;
  Case test_case;
  Index calls;
  bool cold;
  double deadline;
};
ULPFUZZ_MESSAGE(TimeRequest, number, test_case, calls, cold, deadline)

struct SurveyRequest {
  using Reply = DeviceSurvey;
  DeviceKind device;
  double deadline;
};
ULPFUZZ_MESSAGE(SurveyRequest, device, deadline)

// It is sent back when the prepared cases have been released.
struct ForgetRequest {
  using Reply = ForgetRequest;
  double deadline;
};
ULPFUZZ_MESSAGE(ForgetRequest, deadline)

struct SweepProgress {
  double done;
};
ULPFUZZ_MESSAGE(SweepProgress, done)

struct SweepReply {
  Sweep sweep;
};
ULPFUZZ_MESSAGE(SweepReply, sweep)

struct SweepRequest {
  using Reply = SweepReply;
  std::string target;
  TargetSource source;
  SweepJob job;
  int lanes;
  double deadline;
};
ULPFUZZ_MESSAGE(SweepRequest, target, source, job, lanes, deadline)

}  // namespace ulpfuzz::bench
