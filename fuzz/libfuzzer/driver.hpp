// Joins a Search to libFuzzer. It is linked into programs: libFuzzer looks for its hooks and counters there.
#pragma once

#include <functional>

#include "fuzz/search/search.hpp"

namespace ulpfuzz {

// Checks a batch, marks its features in the counters, and returns its modelled cost.
using BatchRunner = std::function<double(const Search::Batch&, std::span<std::uint8_t> counters)>;

// `arguments` are a libFuzzer command line. A fuzzing run ends the process in place of returning.
int run_libfuzzer(std::vector<std::string> arguments, Search& search, const BatchRunner& run_batch);

}  // namespace ulpfuzz
