#pragma once

#include <string>
#include <vector>

namespace ulpfuzz {

// All that ulpfuzz-worker does, in its own process or in Python's. Returns the exit status.
int run_worker(const std::vector<std::string>& arguments) noexcept;

}  // namespace ulpfuzz
