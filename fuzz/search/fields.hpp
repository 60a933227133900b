// Drawing one field of a case, for fresh cases and for mutations. Dims and values have files of their own.
#pragma once

#include "check/harness.hpp"
#include "core/random.hpp"

namespace ulpfuzz {

// Draws the number that a case's dims and pads will be multiples of.
Index draw_multiple(Random& random);

Order draw_order(int rank, Random& random);
Layout draw_layout(const Harness& harness, int operand, Index multiple, bool irregular, Random& random);
void draw_attribute(const AttributeSpec& spec, Random& random, Case& test_case);
std::string draw_option(const OptionSpec& spec, Random& random);
void draw_seed(Random& random, Case& test_case);
void draw_overrides(const Harness& harness, Random& random, Case& test_case);

}  // namespace ulpfuzz
