// How waiting for a worker is cut short: by a signal, or by another thread.
#pragma once

#include <stdexcept>
#include <stop_token>

namespace ulpfuzz {

class Interrupted : public std::runtime_error {
 public:
  Interrupted() : std::runtime_error("interrupted") {}
};

// Until this is called SIGINT, SIGTERM and SIGHUP end the process, and its workers with it.
void catch_interrupts();

bool was_signalled();

// Both throw Interrupted after a signal, or a request to stop.
void throw_if_interrupted(const std::stop_token& stop = {});
void wait_for(double seconds, const std::stop_token& stop = {});

// For work that must still be done after a signal. Another signal interrupts that too.
void forget_interrupt();

// After the first is called, the second gives the time when the process last came back from being stopped, as
// by Ctrl-Z and fg. Its workers were stopped too, so that pause must not count against their deadlines.
void watch_for_suspensions();
double last_resumption();

}  // namespace ulpfuzz
