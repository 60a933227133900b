#include "worker/memory_monitor.hpp"

#include <unistd.h>

#include <fstream>

#include "core/clock.hpp"
#include "core/json.hpp"
#include "core/parallel.hpp"
#include "core/process.hpp"
#include "core/quantity.hpp"

namespace ulpfuzz {

Index MemoryMonitor::limit() {
  constexpr Index kSmallestLimit = Index{64} << 20;
  static const Index bytes = [] {
    const std::string typed = variable_named("ULPFUZZ_MEMORY_LIMIT");
    // A little over what the largest case may need.
    if (typed.empty()) return host_memory() / 10 * 9;
    return within("ULPFUZZ_MEMORY_LIMIT", [&] {
      const Index count = parse_count(typed);
      if (count < kSmallestLimit)
        throw InputError("it is in bytes, such as 8GiB, and must be at least 64MiB");
      return count;
    });
  }();
  return bytes;
}

bool MemoryMonitor::is_over_limit(pid_t worker, double call_entered) {
  constexpr double kSecondsBetweenLooks = 0.04;
  const double now = monotonic_seconds();
  if (now < next_look_) return false;
  next_look_ = now + kSecondsBetweenLooks;
  Index mapped_pages = 0;
  Index resident_pages = 0;
  if (!(std::ifstream("/proc/" + std::to_string(worker) + "/statm") >> mapped_pages >> resident_pages))
    return false;
  resident_ = resident_pages * sysconf(_SC_PAGESIZE);
  if (call_entered == 0 || call_entered != call_entered_) before_call_ = resident_;
  call_entered_ = call_entered;
  return resident_ > limit_;
}

}  // namespace ulpfuzz
