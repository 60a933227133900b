#pragma once

#include <chrono>

namespace ulpfuzz {

// Seconds on a clock that all processes share.
inline double monotonic_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace ulpfuzz
