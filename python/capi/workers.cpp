// The C functions by which a Python process becomes a worker.

#include "cli/worker/run_worker.hpp"

extern "C" {

// Returns the exit status.
int ulpfuzz_serve(const ulpfuzz_python_host* host, const char* supervisor) {
  ulpfuzz::set_python_host(*host);
  return ulpfuzz::run_worker({"ulpfuzz-worker", supervisor});
}

// Makes the built-in Python targets known in a user's own process.
void ulpfuzz_set_host(const ulpfuzz_python_host* host) { ulpfuzz::set_python_host(*host); }

// May be called only during the `run` that was given this watchdog.
void ulpfuzz_postpone(void* watchdog, double deadlines) {
  static_cast<ulpfuzz::Watchdog*>(watchdog)->postpone(deadlines);
}
}
