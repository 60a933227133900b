// A trigger is a feature of a case that a crash may need, such as "a misaligned offset" or "odd cols".
// Summaries store the names, so a resumed run forgets a trigger that has been renamed.
#pragma once

#include <set>

#include "check/harness.hpp"

namespace ulpfuzz {

// These cannot be taken out of a case. The giants' schedule avoids the first, and the checks the second.
constexpr const char* kGiantTensors = "giant tensors";
constexpr const char* kGuardPages = "guard pages";

struct StrippedCase {
  std::string trigger;
  Case test_case;  // without that trigger, and without those before it
};

// Takes the case's triggers out one after another, beginning with those that cost a search least to avoid.
std::vector<StrippedCase> strip_triggers(const Harness& harness, const Case& test_case);

bool has_trigger(const Harness& harness, const Case& test_case, const std::string& trigger);

// The nearest valid case that has none of the triggers, if there is one.
std::optional<Case> without_triggers(const Harness& harness, Case test_case,
                                     const std::set<std::string>& triggers);

}  // namespace ulpfuzz
