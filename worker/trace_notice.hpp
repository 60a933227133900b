// Tells the user when a worker cannot trace the kernels that it launches. Only a worker finds that out: CUPTI
// takes one subscriber in a process, and a profiler may have come first.
#pragma once

#include <string>

namespace ulpfuzz {

// Keeps the first problem that a worker reports. A campaign lists it as a note, and does not print it.
void note_trace_problem(const std::string& problem, bool prints);

// A sentence without its full stop, or empty if no worker has reported a problem.
std::string trace_notice();

}  // namespace ulpfuzz
