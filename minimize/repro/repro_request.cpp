#include "minimize/repro/repro_request.hpp"

#include "kernels/runtime/status.hpp"

namespace ulpfuzz {

ULPFUZZ_MESSAGE(ReproSettings, name, passing, attempts, deadline, remarks, earlier)

struct ReproReply {
  std::filesystem::path source;
};
ULPFUZZ_MESSAGE(ReproReply, source)

struct ReproRequest {
  using Reply = ReproReply;
  Case test_case;
  Violation violation;
  std::filesystem::path folder;
  ReproSettings settings;
};
ULPFUZZ_MESSAGE(ReproRequest, test_case, violation, folder, settings)

std::filesystem::path write_repro_in(IsolatedChecker& checker, const Case& test_case,
                                     const Violation& violation, const std::filesystem::path& folder,
                                     const ReproSettings& settings) {
  const std::string fails = "the target fails before it gives its call: ";
  try {
    if (const auto reply = checker.ask(test_case, ReproRequest{test_case, violation, folder, settings}))
      return reply->source;
  } catch (const TargetFailure& error) {
    throw UnsupportedCase(fails + error.what());
  }
  if (checker.death().violation) throw UnsupportedCase(fails + checker.death().cause);
  throw EnvironmentError("a worker ended while it wrote a repro: " + checker.death().cause);
}

void add_repro_handler(RequestHandlers& handlers) {
  handlers.add<ReproRequest>([](Connection& connection, const ReproRequest& request) {
    CaseRecorder::CurrentCase current(connection.recorder, 0, request.settings.deadline);
    current.begin(compact_text(to_json(request.test_case)));
    return ReproReply{write_repro(request.test_case, request.violation, request.folder, request.settings)};
  });
}

}  // namespace ulpfuzz
