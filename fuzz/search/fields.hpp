// Drawing one field of a case, for fresh cases and for mutations. Dims and values have files of their own.
#pragma once

#include "check/bound_target.hpp"
#include "core/random.hpp"

namespace ulpfuzz {

// What dims and pads are to be multiples of.
Index draw_multiple(Random& random);

Order draw_order(int rank, Random& random);
Layout draw_layout(const Subject& subject, int operand, Index multiple, bool irregular, Random& random);
void draw_attribute(const AttributeSpec& spec, Random& random, Case& item);
std::string draw_option(const OptionSpec& spec, Random& random);
void draw_seed(Random& random, Case& item);
void draw_overrides(const Subject& subject, Random& random, Case& item);

}  // namespace ulpfuzz
