#pragma once

#include "bench/results/environment.hpp"
#include "kernels/runtime/target.hpp"

namespace ulpfuzz::bench {

// Of a run of these targets, here and now.
Environment this_environment(const std::vector<const Target*>& targets);

}  // namespace ulpfuzz::bench
