#include "worker/profiler.hpp"

#include <memory>
#include <nlohmann/json.hpp>

#include "check/harness.hpp"
#include "check/profile/measurement.hpp"
#include "core/case_json.hpp"
#include "worker/spare_workers.hpp"

namespace ulpfuzz {

Profiled profile_in_worker(const Case& test_case, const Violation& violation, double deadline) {
  if (std::string problem = why_no_profile(is_pipeline(test_case), violation); !problem.empty())
    return {.problem = std::move(problem)};
  try {
    // A fresh one each time: these cases are known to fail, and may leave it damaged.
    const std::unique_ptr<WorkerProcess> worker = fresh_worker(test_case);
    worker->send({{"type", "profile"},
                  {"case", to_json(test_case)},
                  {"kind", name_of(violation.kind)},
                  {"operand", violation.operand},
                  {"deadline", deadline}});
    Json reply;
    while (!worker->receive(reply)) {
      if (worker->death()) return {.problem = "running the case again failed: " + worker->death()->cause};
    }
    return profiled_from_json(reply.at("profile"));
  } catch (const EnvironmentError& error) {
    return {.problem = std::string("running the case again failed: ") + error.what()};
  }
}

Json answer_profile_request(CaseRecorder& recorder, const Json& request) {
  CaseRecorder::CurrentCase current(recorder, 0, request.at("deadline"));
  current.begin(compact_text(request.at("case")));
  const Violation violation{.kind = parse_kind(text_from(request.at("kind"))),
                            .operand = request.at("operand")};
  return {{"type", "profile"},
          {"profile", to_json(measure_profile(case_from_json(request.at("case")), violation))}};
}

}  // namespace ulpfuzz
