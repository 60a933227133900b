// Runs a program to its end, with no shell between.
#pragma once

#include <cmath>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ulpfuzz {

using Words = std::vector<std::string>;

struct ProgramRun {
  int exit_status = 0;
  int signal = 0;  // that ended it, if one did
  bool overdue = false;
  std::string out;
  std::string err;

  bool succeeded() const { return exit_status == 0 && signal == 0; }

  // Such as "exits with status 1" or "dies of SIGSEGV".
  std::string ending() const;
};

// `command` begins with the program's path. An empty `folder` is the current one. Throws EnvironmentError if
// it cannot be started.
ProgramRun run_program(Words command, const std::filesystem::path& folder = {}, double seconds = HUGE_VAL);

// On the PATH, unless the name has a '/'. The result is absolute.
std::optional<std::filesystem::path> find_program(const std::string& name);

// Empty if it is not set.
std::string variable_named(const char* name);

}  // namespace ulpfuzz
