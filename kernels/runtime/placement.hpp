#pragma once

#include <vector>

#include "core/case.hpp"

namespace ulpfuzz {

// What the runtime must know of an operand. The op works it out, and the runtime knows no op.
struct Placement {
  Access access;
  DType dtype;
  Geometry geometry;
  Index offset;  // elements from a 256-byte boundary
};

using Placements = std::vector<Placement>;

constexpr Index kBaseAlignment = 256;

}  // namespace ulpfuzz
