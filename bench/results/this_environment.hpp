#pragma once

#include "bench/results/results.hpp"
#include "kernels/runtime/target.hpp"

namespace ulpfuzz::bench {

// Describes this machine, and the devices and libraries that these targets use.
Environment this_environment(const std::vector<const Target*>& targets);

}  // namespace ulpfuzz::bench
