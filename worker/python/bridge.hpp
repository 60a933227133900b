// Targets that are written in Python. Only a worker runs Python; a supervisor asks one to describe them.
#pragma once

#include "core/json.hpp"
#include "worker/python/host.h"
#include "worker/server.hpp"

namespace ulpfuzz {

// A worker that runs inside Python calls this before anything else.
void set_python_host(const ulpfuzz_python_host& host);

// Asks this process's Python, or else that of a new worker. If the answer is an error, throws it as
// InputError or EnvironmentError.
Json ask_python(const Json& request);

// For a worker, which passes its supervisor's questions on to Python.
void add_python_handler(RequestHandlers& handlers);

// The number by which the Python package knows a target. It is valid only in a worker.
Index python_number_of(const Target& target);

// Set while calls are only being timed, so that Python need not copy their results back for the judge.
void set_only_timed(bool only_timed);

}  // namespace ulpfuzz
