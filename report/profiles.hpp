// The error profile of a finding: from its repro folder, or else from running its case again.
#pragma once

#include "report/bug.hpp"
#include "worker/workers.hpp"

namespace ulpfuzz {

struct BugProfile {
  Profiled profiled;
  std::string origin;  // a sentence: of which case it is, and where it was measured
};

class BugProfiler {
 public:
  // `seconds` limits the time spent running cases again. Without it, no case is run.
  BugProfiler(std::optional<double> seconds, double deadline)
      : seconds_left_(seconds), workers_({deadline}) {}

  BugProfile profile_of(const Bug& bug);

 private:
  BugProfile run_again(const Finding& finding);

  std::optional<double> seconds_left_;
  Workers workers_;
};

}  // namespace ulpfuzz
