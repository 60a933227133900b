// Shrinks a failing case, confirms the result, and explains it.
#pragma once

#include "minimize/explanation.hpp"

namespace ulpfuzz {

// The case does not show the failure, and the message says what it does instead.
class NotReproduced : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct MinimizeSettings {
  double seconds;  // for shrinking and explaining
  Workers& workers;
  // Called often, with what is being done and the best case so far.
  std::function<void(std::string_view stage, const Case& best, Index checks)> on_progress;
  ValueLimits values;
};

enum class Ending { finished, out_of_time, interrupted };

struct Minimum {
  Case original;
  Finding finding;
  bool confirmed = false;    // in a fresh worker
  bool is_smallest = false;  // shrinking came to its end, even if explaining did not
  Ending ending = Ending::finished;
  Explanation explanation;
  Index checks = 0;

  // Larger cases with the same flaky failure, the likeliest to fail first. The repro falls back on these,
  // because a race that barely shows in the smallest case may not show in another program.
  std::vector<Finding> larger_cases;
};

// Throws NotReproduced. Throws Interrupted only if there is no result yet; later, the best one so far is
// returned.
Minimum minimize(const CaseFile& case_file, const MinimizeSettings& settings);

}  // namespace ulpfuzz
