// Making a case as large as a cost allows.
#pragma once

#include "check/harness.hpp"
#include "core/random.hpp"

namespace ulpfuzz {

// How one dim follows the scale of its case: it is about scale^power, but within its ends.
struct Growth {
  Index low = 1;
  Index high = 1;
  double power = 1;
};

struct ScalableShape {
  std::vector<Growth> dims;
  bool ragged = false;  // dims end a little past a whole tile, and not on one
};

// What `Harness::cost` gives, but nearer to the truth for large cases, and infinite past the memory that one
// case of a search should take.
double large_case_cost(const Harness& harness, const Case& test_case);

// The cost of the shape at its smallest.
double least_cost(const Harness& harness, const Case& base, const ScalableShape& shape);

// These two give `base` with other dims, and with other settings if the target supports none with its own.
// They give nothing if it supports none within the cost.
std::optional<Case> largest_case(const Harness& harness, const Case& base, const ScalableShape& shape,
                                 double cost, Random& random);

// The dim is in the millions, past the highest power of two up to 2^24 that the cost allows.
std::optional<Case> tallest_case(const Harness& harness, const Case& base, std::size_t dim, double cost,
                                 Random& random);

}  // namespace ulpfuzz
