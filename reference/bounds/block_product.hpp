// The innermost loop of the fast reference's sums of products.
#pragma once

#include "core/portable.hpp"
#include "core/vectors.hpp"

namespace ulpfuzz {

// Vectors are stored in groups of this many, interleaved term by term.
constexpr Index kGroup = 8;

struct GroupedVectors {
  const double* numbers;
  Index count;
};

// Adds to totals[i * line_stride + j] the sum, in the order of the terms, of the products of vector i of
// `ones` and vector j of `others`, for whole groups of j. The additions may be fused, which changes nothing
// where the products are exact.
void add_products(GroupedVectors ones, GroupedVectors others, Index terms, double* totals, Index line_stride,
                  Vectors vectors = widest_vectors());

}  // namespace ulpfuzz
