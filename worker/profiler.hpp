// Gets error profiles from a worker, so that a target's crash or hang costs only its profile.
#pragma once

#include "check/profile/error_profile.hpp"
#include "worker/worker_process.hpp"

namespace ulpfuzz {

// Of `violation` it needs the kind, the operand and the count of bad elements. Throws only Interrupted.
Profiled profile_in_worker(const Case& test_case, const Violation& violation, double deadline);

// The worker's side of that.
Json answer_profile_request(CaseRecorder& recorder, const Json& request);

}  // namespace ulpfuzz
