// Finds out which feature of a case its crash or hang needs.
#pragma once

#include "fuzz/search/triggers.hpp"

namespace ulpfuzz {

enum class Survival { survives, dies, not_run };

// Strips the case of all its triggers, and puts them back one by one until the target dies. That costs at
// most one more worker, where taking them out one at a time would cost one for each. If the crash needs
// several, the answer is the one that is cheapest to avoid. Nothing if no trigger is shown to matter.
template <class Run>
std::optional<std::string> find_trigger(const Harness& harness, const Case& fatal, const Run& run) {
  const std::vector<StrippedCase> steps = strip_triggers(harness, fatal);
  std::optional<std::string> last_put_back;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const Survival survival = run(step->test_case);
    if (survival == Survival::dies) break;
    last_put_back = survival == Survival::survives ? std::optional(step->trigger) : std::nullopt;
  }
  return last_put_back;
}

}  // namespace ulpfuzz
