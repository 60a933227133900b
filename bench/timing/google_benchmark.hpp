// Google Benchmark interleaves the repetitions and writes its JSON. The calls themselves
// run in a worker, where a crash does no harm, and their times are reported to it.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/portable.hpp"

namespace ulpfuzz::bench {

struct Timed {
  std::string name;
  Index number;  // its place among all that the file will hold
  Index iterations;
  double operations;  // of one call
  double bytes;
  std::function<double()> repeat;  // makes one repetition, and returns the seconds of one call
};

// As JSON text.
struct GoogleReport {
  std::string context;
  std::map<std::string, std::vector<std::string>> runs;  // by name
};

// An exception from `repeat` ends the timing, and is thrown again here.
GoogleReport run_repetitions(const std::vector<Timed>& benchmarks, Index repetitions);

}  // namespace ulpfuzz::bench
