// Fresh cases, and changes to the fields of existing ones.
#pragma once

#include "fuzz/search/shapes.hpp"

namespace ulpfuzz {

// Both give a valid case within the class's cost, and try hard for one that the target supports.
Case draw_case(const Subject& subject, SizeClass size, Random& random);
Case mutate_case(const Subject& subject, const Case& parent, SizeClass size, Random& random);

// Only the values differ, so a kernel that was compiled for the parent serves it too.
Case with_new_values(const Subject& subject, Case parent, Random& random);

}  // namespace ulpfuzz
