// All that a benchmark says of a case but its time.
#pragma once

#include "bench/results/results.hpp"
#include "check/checker.hpp"

namespace ulpfuzz::bench {

// Notes the violation, and a defect's effect on the row's status.
void add_violation(const Violation& violation, Row& row);

class Inspector {
 public:
  explicit Inspector(StreamContext& context) : context_(context) {}

  // Leaves the row's names empty. Throws the exceptions of kernels/runtime/status.hpp.
  Row inspect(const Case& test_case);

 private:
  Row inspect_in(Arena& arena, const Harness& harness, const Case& test_case);

  StreamContext& context_;
  std::array<std::optional<Arena>, 2> arenas_;  // by device
};

}  // namespace ulpfuzz::bench
