#include "worker/profiler.hpp"

#include "check/profile/measurement.hpp"

namespace ulpfuzz {

Profiled profile_in_worker(Workers& workers, const Case& test_case, const Violation& violation) {
  if (std::string problem = why_no_profile(is_pipeline(test_case), violation); !problem.empty())
    return {.problem = std::move(problem)};
  const std::string failed = "running the case again failed: ";
  try {
    // Always a fresh worker: these cases are known to fail, and may leave it damaged.
    const std::unique_ptr<WorkerProcess> worker = workers.fresh(test_case);
    const auto reply = worker->ask(ProfileRequest{test_case, violation, workers.settings().deadline});
    return reply ? reply->profiled : Profiled{.problem = failed + worker->death()->cause};
  } catch (const Interrupted&) {
    throw;
  } catch (const std::runtime_error& error) {
    return {.problem = failed + error.what()};
  }
}

}  // namespace ulpfuzz
