#pragma once

#include <map>
#include <string>
#include <vector>

#include "check/screen/screen_engine.hpp"
#include "findings/summary/size_classes.hpp"
#include "reference/judge/violation.hpp"

namespace ulpfuzz::test {

struct ScreenAgreement {
  struct OfOp {
    Index cases = 0;
    Index screened = 0;   // the engine ran
    Index sent_back = 0;  // it found a suspect in a case that has no violation
  };

  std::map<std::string, OfOp> by_op;
  Index with_violations = 0;
};

// In a search the screen may leave out where the bad elements are.
void expect_same_violations(const std::vector<Violation>& screened, const std::vector<Violation>& expected);

// Random cases of each target, in turn of each size, get the same violations and figures with the screen as
// from the host alone. Both judge one run's outputs. Targets that crash or hang are left out, and so is f64,
// which has no screen.
ScreenAgreement expect_screen_to_agree(const ScreenEngine& engine, const std::vector<std::string>& patterns,
                                       const std::vector<SizeClass>& sizes, Index cases_per_target,
                                       std::uint64_t seed);

}  // namespace ulpfuzz::test
