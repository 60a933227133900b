// Fresh cases, and changes to the fields of existing ones.
#pragma once

#include "fuzz/search/shapes.hpp"

namespace ulpfuzz {

// Both give a valid case within the class's cost, and try hard for one that the target supports.
Case draw_case(const Subject& subject, SizeClass size, Random& random);
Case mutate_case(const Subject& subject, const Case& parent, SizeClass size, Random& random);

// Contiguous, with sizes that are multiples of a vector, and with nearly all its defaults.
Case draw_ordinary_case(const Subject& subject, SizeClass size, Random& random);

// If the question itself fails it is true, so that the case goes on to its check, which reports that.
bool is_supported(const Subject& subject, const Case& item);

// Only the values differ, so a kernel that was compiled for the parent serves it too.
Case with_new_values(const Subject& subject, Case parent, Random& random);

}  // namespace ulpfuzz
