// The C functions by which a Python process becomes a worker.
#include <string_view>

#include "cli/worker/bench_service.hpp"
#include "cli/worker/worker.hpp"
#include "kernels/runtime/default_stream.hpp"
#include "kernels/runtime/watchdog.hpp"
#include "worker/python/bridge.hpp"

extern "C" {

// `program` is the name of the native worker whose work is wanted. Returns the exit status.
int ulpfuzz_serve(const ulpfuzz_python_host* host, const char* program, const char* supervisor) {
  ulpfuzz::set_python_host(*host);
  if (std::string_view(program) != "ulpfuzz-bench-worker") return ulpfuzz::run_worker({program, supervisor});
  ulpfuzz::put_queues_on_default_stream();
  return ulpfuzz::run_bench_worker({program, supervisor});
}

// Makes the built-in Python targets known in a user's own process.
void ulpfuzz_set_host(const ulpfuzz_python_host* host) { ulpfuzz::set_python_host(*host); }

// Only while the `run` that was given this watch goes on.
void ulpfuzz_postpone(void* watchdog, double deadlines) {
  static_cast<ulpfuzz::Watchdog*>(watchdog)->postpone(deadlines);
}
}
