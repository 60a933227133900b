// The one way to start a process. No shell comes between.
#pragma once

#include <sys/types.h>

#include <cmath>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/files.hpp"

namespace ulpfuzz {

using Words = std::vector<std::string>;

// As `argv` has them, with a null at the end.
std::vector<char*> pointers_to(Words& words);

struct ProcessExit {
  int exit_status = 0;
  int signal = 0;  // that ended it, if one did

  bool succeeded() const { return exit_status == 0 && signal == 0; }

  // Such as "exits with status 1" or "dies of SIGSEGV".
  std::string ending() const;
};

struct ProcessSettings {
  std::filesystem::path folder;    // empty for the current one
  std::map<int, int> descriptors;  // by their numbers in the new process
  Words variables;                 // each as NAME=VALUE, in place of this process's
  bool has_own_group = false;      // so that its children end with it
};

// A child process, which is killed when this object is destroyed.
class Process {
 public:
  // The program is looked for on the PATH. Throws EnvironmentError if it cannot be started.
  Process(Words command, const ProcessSettings& settings);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() { kill_and_wait(); }

  pid_t id() const { return id_; }

  // Empty while the process is still running.
  std::optional<ProcessExit> poll() const;

  // If the process has already ended, this returns its real exit status.
  ProcessExit kill_and_wait();

 private:
  pid_t id_ = -1;
  bool has_own_group_;
};

struct ProgramRun : ProcessExit {
  bool overdue = false;
  std::string out;
  std::string err;
};

// Runs it to its end, or for `seconds`, and keeps what it prints.
ProgramRun run_program(Words command, const std::filesystem::path& folder = {}, double seconds = HUGE_VAL);

// On the PATH, unless the name has a '/'. The result is absolute.
std::optional<std::filesystem::path> find_program(const std::string& name);

// Empty if it is not set.
std::string variable_named(const char* name);

}  // namespace ulpfuzz
