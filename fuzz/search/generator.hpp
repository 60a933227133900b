// Fresh cases.
#pragma once

#include "fuzz/search/shapes.hpp"

namespace ulpfuzz {

// A valid case within the class's cost. It tries hard for one that the target supports.
Case draw_case(const Harness& harness, SizeClass size, Random& random);

// Contiguous, with sizes that are multiples of a vector, and with nearly all its defaults.
Case draw_ordinary_case(const Harness& harness, SizeClass size, Random& random);

// The options, attributes and orders of operands that such a case may have.
void draw_ordinary_settings(const Harness& harness, Random& random, Case& test_case);

bool is_valid(const Harness& harness, const Case& test_case);

// Also true if asking the target fails, so that the case goes on to its check, which reports that failure.
bool is_supported(const Harness& harness, const Case& test_case);

}  // namespace ulpfuzz
