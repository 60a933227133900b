// All that a benchmark says of a case but its time.
#pragma once

#include "bench/results/results.hpp"
#include "check/checker.hpp"

namespace ulpfuzz::bench {

// Notes the violation, and a defect's effect on the row's status.
void add_violation(const Violation& violation, Row& row);

class Inspector {
 public:
  explicit Inspector(Lane& lane) : lane_(lane) {}

  // Leaves the row's names empty. Throws the exceptions of kernels/runtime/status.hpp.
  Row inspect(const Case& item);

 private:
  Row inspect_in(Arena& arena, const Subject& subject, const Case& item);

  Lane& lane_;
  std::array<std::optional<Arena>, 2> arenas_;  // by device
};

}  // namespace ulpfuzz::bench
