#include "core/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>
#include <memory>
#include <thread>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/names.hpp"

namespace ulpfuzz {
namespace {

constexpr off_t kMostCapturedBytes = off_t{16} << 20;

// A file in memory, which unlike a pipe never holds its writer up.
class Capture {
 public:
  Capture() {
    if (!file_.valid()) throw EnvironmentError("cannot keep a program's output: " + errno_message());
  }

  int descriptor() const { return file_.get(); }

  std::string text() const {
    std::string text(
        static_cast<std::size_t>(std::clamp<off_t>(lseek(file_.get(), 0, SEEK_END), 0, kMostCapturedBytes)),
        '\0');
    const ssize_t got = pread(file_.get(), text.data(), text.size(), 0);
    if (got < 0) throw EnvironmentError("cannot read a program's output: " + errno_message());
    text.resize(static_cast<std::size_t>(got));
    return text;
  }

 private:
  Descriptor file_{memfd_create("output", MFD_CLOEXEC)};
};

pid_t start_program(Words& command, const std::filesystem::path& folder, const Capture& out,
                    const Capture& err) {
  const auto started = [&](int error) {
    if (error != 0)
      throw EnvironmentError(
          fmt::format("cannot run {}: {}", command.front(), std::generic_category().message(error)));
  };
  posix_spawn_file_actions_t actions;
  started(posix_spawn_file_actions_init(&actions));
  const std::shared_ptr<posix_spawn_file_actions_t> owned(&actions, posix_spawn_file_actions_destroy);
  started(posix_spawn_file_actions_adddup2(&actions, out.descriptor(), STDOUT_FILENO));
  started(posix_spawn_file_actions_adddup2(&actions, err.descriptor(), STDERR_FILENO));
  started(posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0));
  if (!folder.empty()) started(posix_spawn_file_actions_addchdir_np(&actions, folder.c_str()));
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t id = -1;
  started(posix_spawn(&id, arguments.front(), &actions, nullptr, arguments.data(), environ));
  return id;
}

bool is_executable(const std::filesystem::path& path) {
  std::error_code unreadable;
  return std::filesystem::is_regular_file(path, unreadable) && access(path.c_str(), X_OK) == 0;
}

}  // namespace

std::string ProgramRun::ending() const {
  if (signal == 0) return fmt::format("exits with status {}", exit_status);
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? fmt::format("dies of SIG{}", name) : fmt::format("dies of signal {}", signal);
}

ProgramRun run_program(Words command, const std::filesystem::path& folder, double seconds) {
  using Clock = std::chrono::steady_clock;
  const Capture out;
  const Capture err;
  const Clock::time_point start = Clock::now();
  const pid_t id = start_program(command, folder, out, err);
  ProgramRun run;
  int status = 0;
  for (pid_t ended = 0; (ended = waitpid(id, &status, WNOHANG)) != id;) {
    if (ended < 0 && errno != EINTR)
      throw EnvironmentError(fmt::format("cannot wait for {}: {}", command.front(), errno_message()));
    if (std::chrono::duration<double>(Clock::now() - start).count() > seconds)
      run.overdue = kill(id, SIGKILL) == 0;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  run.exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
  run.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  run.out = out.text();
  run.err = err.text();
  return run;
}

std::optional<std::filesystem::path> find_program(const std::string& name) {
  const bool is_path = name.find('/') != std::string::npos;
  for (const std::string& folder : is_path ? Words{""} : split(variable_named("PATH"), ':')) {
    const std::filesystem::path path = std::filesystem::path(folder) / name;
    if (is_executable(path)) return std::filesystem::absolute(path);
  }
  return std::nullopt;
}

std::string variable_named(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets a variable
  return value != nullptr ? value : "";
}

}  // namespace ulpfuzz
