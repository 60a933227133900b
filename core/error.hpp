#pragma once

#include <cstdio>
#include <stdexcept>

namespace ulpfuzz {

// The user's flags or files are at fault: exit status 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The machine, a library or ulpfuzz itself is at fault: exit status 3.
class EnvironmentError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

enum ExitStatus { kExitClean = 0, kExitFindings = 1, kExitBadInput = 2, kExitEnvironment = 3 };

// Runs the body of a program's main, and turns an exception into a message and its exit status.
template <class Body>
int exit_status_of(const char* program, Body body) noexcept {
  const auto fail = [&](const std::exception& error, int status) {
    static_cast<void>(std::fprintf(stderr, "%s: %s\n", program, error.what()));
    return status;
  };
  try {
    return body();
  } catch (const InputError& error) {
    return fail(error, kExitBadInput);
  } catch (const std::exception& error) {
    return fail(error, kExitEnvironment);
  }
}

}  // namespace ulpfuzz
