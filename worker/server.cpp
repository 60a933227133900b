#include "worker/server.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "core/parallel.hpp"
#include "kernels/runtime/status.hpp"

namespace ulpfuzz {
namespace {

// Ctrl-C reaches the whole process group, but stopping is the supervisor's decision. Crashes are expected.
void depend_on_supervisor(const std::vector<std::string>& arguments) {
  const rlimit no_core_files{0, 0};
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || std::signal(SIGINT, SIG_IGN) == SIG_ERR ||
      std::signal(SIGTERM, SIG_IGN) == SIG_ERR || std::signal(SIGHUP, SIG_IGN) == SIG_ERR ||
      setrlimit(RLIMIT_CORE, &no_core_files) != 0) {
    throw EnvironmentError("cannot set up a worker: " + errno_message());
  }
  if (arguments.size() != 2 || arguments[1] != std::to_string(getppid()))
    throw InputError("only ulpfuzz starts this program");
  // When memory runs out, the kernel should end a worker, and not the supervisor or someone else's job.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
}

}  // namespace

void RequestHandlers::dispatch(Connection& connection, const Message& message) const {
  const auto handler = by_name_.find(message.name);
  if (handler == by_name_.end()) throw EnvironmentError("a worker got the unknown request " + message.name);
  try {
    handler->second(connection, message);
  } catch (const UnsupportedCase& error) {
    connection.channel.send(Notice{Notice::Cause::unsupported, error.what()});
  } catch (const TargetFailure& error) {
    connection.channel.send(Notice{Notice::Cause::target_failure, error.what()});
  }
}

int serve(const std::vector<std::string>& arguments, const RequestHandlers& handlers) noexcept {
  return exit_status_of("ulpfuzz-worker", [&] {
    depend_on_supervisor(arguments);
    keep_freed_memory();
    Connection connection;
    connection.or_end([&] {
      while (!connection.channel.closed()) {
        if (const std::optional<Message> message = connection.channel.receive(60))
          handlers.dispatch(connection, *message);
      }
    });
    return kExitClean;
  });
}

}  // namespace ulpfuzz
