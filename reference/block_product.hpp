// The innermost loop of the screen's sums of products.
#pragma once

#include <array>

#include "core/portable.hpp"
#include "core/vectors.hpp"

namespace ulpfuzz {

// So many vectors are interleaved, term by term.
constexpr Index kGroup = 8;

struct alignas(64) ProductBlock {
  std::array<std::array<double, kGroup>, kGroup> at;
};

// at[i][j] becomes the sum of ones[k * kGroup + i] * group[k * kGroup + j] in the order of k, at least for
// each i under `count`. The additions may be fused, which changes nothing where the products are exact.
void multiply_groups(const double* ones, Index count, const double* group, Index terms, ProductBlock& sums,
                     Vectors vectors = widest_vectors());

}  // namespace ulpfuzz
