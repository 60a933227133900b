// Changes to the fields of a case. Each gives a valid one within the class's cost, and tries hard for one
// that the target supports.
#pragma once

#include "fuzz/search/shapes.hpp"

namespace ulpfuzz {

// Changes up to three fields of any kind.
Case mutate_case(const Harness& harness, const Case& parent, SizeClass size, Random& random);

// A library chooses its kernel by the fields of the call: each dim, attribute and option, the order of each
// operand, and the dtypes. This changes the one of that number, keeps the alignment, and draws new values.
Index count_call_fields(const Case& test_case);
Case change_call_field(const Harness& harness, const Case& parent, Index field, SizeClass size,
                       Random& random);

// Only the values differ, so a kernel that was compiled for the parent serves it too.
Case with_new_values(const Harness& harness, Case parent, Random& random);

// For a case whose call has been changed: repairs it, shrinks it to its class's cost, and gives it new
// values. False if it is invalid or unsupported.
bool settle_and_draw_values(const Harness& harness, SizeClass size, Random& random, Case& test_case);

}  // namespace ulpfuzz
