#pragma once

#include "bench/bench_worker.hpp"
#include "fuzz/job/search_job.hpp"
#include "fuzz/scoreboard/scoring.hpp"
#include "minimize/repro/repro_request.hpp"
#include "worker/python/bridge.hpp"

namespace ulpfuzz {

// All that ulpfuzz-worker does, in its own process or in Python's. Returns the exit status.
inline int run_worker(const std::vector<std::string>& arguments) {
  RequestHandlers handlers;
  add_check_handlers(handlers);
  add_python_handler(handlers);
  add_repro_handler(handlers);
  add_search_handler(handlers);
  add_scoring_handler(handlers);
  bench::add_bench_handlers(handlers);
  return serve(arguments, handlers);
}

}  // namespace ulpfuzz
