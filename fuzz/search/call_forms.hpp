// The forms of a call that a target must ask for: real axes, an output in an input's memory, and a bias.
#pragma once

#include "check/harness.hpp"
#include "core/random.hpp"

namespace ulpfuzz {

// Draws afresh those that the target declares, and repairs the case. It may then be unsupported.
void draw_call_form(const Harness& harness, Random& random, Case& test_case);

bool has_call_forms(const Harness& harness);

}  // namespace ulpfuzz
