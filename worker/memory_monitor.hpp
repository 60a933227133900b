// Follows a worker's host memory, so that one that grows is ended before the machine suffers.
#pragma once

#include <sys/types.h>

#include "core/portable.hpp"

namespace ulpfuzz {

class MemoryMonitor {
 public:
  // ULPFUZZ_MEMORY_LIMIT, or else most of the machine's. Throws InputError.
  static Index limit();

  // `call_entered` tells one call into a target from the next, and is 0 between calls.
  bool is_over_limit(pid_t worker, double call_entered);

  // Whether over half of the limit was taken during the latest call, and not bit by bit.
  bool grew_in_one_call() const { return resident_ - before_call_ > limit_ / 2; }

 private:
  Index limit_ = limit();
  double next_look_ = 0;
  double call_entered_ = 0;
  Index resident_ = 0;
  Index before_call_ = 0;
};

}  // namespace ulpfuzz
