// Gets error profiles from a worker, so that a target's crash or hang costs only its profile.
#pragma once

#include "worker/workers.hpp"

namespace ulpfuzz {

// Throws only Interrupted.
Profiled profile_in_worker(Workers& workers, const Case& test_case, const Violation& violation);

}  // namespace ulpfuzz
