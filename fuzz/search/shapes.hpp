// Drawing dims. Sizes come from general rules about how kernels tile their work, never from known bugs.
#pragma once

#include "check/harness.hpp"
#include "core/random.hpp"
#include "findings/summary/size_classes.hpp"

namespace ulpfuzz {

constexpr bool runs_alone(SizeClass size) { return size >= SizeClass::large; }

// The share of a search's time that the class gets, and the modelled cost that its cases stay under.
double time_share(SizeClass size, DeviceKind device);
double cost_limit(SizeClass size, const Harness& harness);

// A tall case may cost this many times its limit once nothing but its long dim is left to shrink.
constexpr double kTallOverdraft = 4;

// Whether it can be the one long dim of a thin or a tall case.
bool can_be_long(const Harness& harness, std::size_t dim, SizeClass size);

// False if the target's limits leave the class no cases of its own. Some class always has them.
bool has_cases(const Harness& harness, SizeClass size);

SizeClass classify(const Harness& harness, const Case& test_case);

Index draw_extent(Random& random, Index low, Index high);

// This and the next three keep to the target's limits.
// Every dim becomes a multiple of `multiple`, but for some that are 1.
void draw_shape(const Harness& harness, SizeClass size, Index multiple, Random& random, Case& test_case);

// Moves one dim to a neighbour, or draws it again near its present magnitude.
void nudge_shape(const Harness& harness, Random& random, Case& test_case);

// Changes a dim to between half and twice its size, and keeps its alignment to vector widths.
void rescale_dim(const Harness& harness, Index dim, Random& random, Case& test_case);

// Shrinks dims until the case is within the class's cost, keeping them multiples of `multiple`.
void fit_shape(const Harness& harness, SizeClass size, Index multiple, Random& random, Case& test_case);

// Makes a case's fields fit each other and the target's limits. It may still be invalid.
void repair_case(const Harness& harness, Case& test_case);

}  // namespace ulpfuzz
