#include "core/process.hpp"

#include <utility>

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

#include "core/clock.hpp"
#include "core/error.hpp"
#include "core/files.hpp"
#include "core/names.hpp"

namespace ulpfuzz {
namespace {

constexpr off_t kMostCapturedBytes = off_t{16} << 20;

// A file in memory, which unlike a pipe never blocks its writer.
Descriptor memory_file() {
  Descriptor file(memfd_create("output", MFD_CLOEXEC));
  if (!file.valid()) throw EnvironmentError("cannot keep a program's output: " + errno_message());
  return file;
}

std::string captured_text(const Descriptor& file) {
  const off_t size = std::clamp<off_t>(lseek(file.get(), 0, SEEK_END), 0, kMostCapturedBytes);
  std::string text(static_cast<std::size_t>(size), '\0');
  if (pread(file.get(), text.data(), text.size(), 0) != size)
    throw EnvironmentError("cannot read a program's output: " + errno_message());
  return text;
}

Words environment_with(Words variables) {
  const Words given = variables;
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string_view inherited = *each;
    const auto replaces_it = [&](const std::string& own) {
      return own.starts_with(inherited.substr(0, inherited.find('=') + 1));
    };
    if (std::ranges::none_of(given, replaces_it)) variables.emplace_back(inherited);
  }
  return variables;
}

// With WNOWAIT the process is left to be reaped, so that no other can be given its number meanwhile.
std::optional<ProcessExit> wait_for_exit(pid_t id, int flags) {
  siginfo_t ended{};
  while (waitid(P_PID, id, &ended, WEXITED | flags) != 0) {
    if (errno != EINTR) return ProcessExit{.signal = SIGKILL};
  }
  if (ended.si_pid != id) return std::nullopt;
  return ended.si_code == CLD_EXITED ? ProcessExit{ended.si_status} : ProcessExit{.signal = ended.si_status};
}

bool is_executable(const std::filesystem::path& path) {
  std::error_code unreadable;
  return std::filesystem::is_regular_file(path, unreadable) && access(path.c_str(), X_OK) == 0;
}

}  // namespace

std::vector<char*> pointers_to(Words& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::string ProcessExit::ending() const {
  if (signal == 0) return fmt::format("exits with status {}", exit_status);
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? fmt::format("dies of SIG{}", name) : fmt::format("dies of signal {}", signal);
}

Process::Process(Words command, const ProcessSettings& settings) : has_own_group_(settings.has_own_group) {
  const auto check = [&](int error) {
    if (error != 0)
      throw EnvironmentError(
          fmt::format("cannot run {}: {}", command.front(), std::generic_category().message(error)));
  };
  posix_spawn_file_actions_t actions;
  check(posix_spawn_file_actions_init(&actions));
  const std::shared_ptr<posix_spawn_file_actions_t> owned_actions(&actions, posix_spawn_file_actions_destroy);
  // Each descriptor is first duplicated above all the requested numbers, or one dup2 could overwrite the
  // source of another.
  std::vector<Descriptor> copies;
  for (const auto& [number, descriptor] : settings.descriptors) {
    copies.emplace_back(fcntl(descriptor, F_DUPFD_CLOEXEC, settings.descriptors.rbegin()->first + 1));
    check(copies.back().valid() ? posix_spawn_file_actions_adddup2(&actions, copies.back().get(), number)
                                : errno);
  }
  if (!settings.folder.empty())
    check(posix_spawn_file_actions_addchdir_np(&actions, settings.folder.c_str()));
  posix_spawnattr_t attributes;
  check(posix_spawnattr_init(&attributes));
  const std::shared_ptr<posix_spawnattr_t> owned_attributes(&attributes, posix_spawnattr_destroy);
  if (has_own_group_) check(posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP));
  Words variables = environment_with(settings.variables);
  check(posix_spawnp(&id_, command.front().c_str(), &actions, &attributes, pointers_to(command).data(),
                     pointers_to(variables).data()));
}

std::optional<ProcessExit> Process::poll() const { return wait_for_exit(id_, WNOHANG | WNOWAIT); }

ProcessExit Process::kill_and_wait() {
  if (id_ < 0) return {};
  kill(has_own_group_ ? -id_ : id_, SIGKILL);
  return wait_for_exit(std::exchange(id_, -1), 0).value_or(ProcessExit{});
}

ProgramRun run_program(Words command, const std::filesystem::path& folder, double seconds) {
  const Descriptor in = memory_file();
  const Descriptor out = memory_file();
  const Descriptor err = memory_file();
  const double until = monotonic_seconds() + seconds;
  Process process(
      std::move(command),
      {folder, {{STDIN_FILENO, in.get()}, {STDOUT_FILENO, out.get()}, {STDERR_FILENO, err.get()}}});
  while (!process.poll() && monotonic_seconds() < until)
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  const bool overdue = !process.poll();
  return {process.kill_and_wait(), overdue, captured_text(out), captured_text(err)};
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
