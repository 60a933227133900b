// Python's targets. Only a worker runs Python: a supervisor has one describe the targets, and never calls
// them.
#pragma once

#include "core/json.hpp"
#include "worker/python/host.h"
#include "worker/server.hpp"

namespace ulpfuzz {

// In a worker that runs inside Python, before anything else.
void set_python_host(const ulpfuzz_python_host& host);

// Asks this process's Python, or else that of a new worker. Throws InputError or EnvironmentError for an
// answer that is one.
Json ask_python(const Json& request);

// For a worker, which passes its supervisor's questions on to Python.
void add_python_handler(RequestHandlers& handlers);

// By which the package knows a target, in a worker.
Index python_number_of(const Target& target);

// While nothing looks at the results, they need not be copied to where the judge would find them.
void set_only_timed(bool only_timed);

}  // namespace ulpfuzz
