#pragma once

#include <optional>
#include <vector>

#include "core/case.hpp"

namespace ulpfuzz {

// What the runtime must know of an operand. The op works it out, and the runtime knows no op.
struct Placement {
  Access access;
  DType dtype;
  Geometry geometry;                  // in the op's shape
  Index offset;                       // elements from a 256-byte boundary
  std::optional<Geometry> real = {};  // what the target is told, if that is not `geometry`

  // Set if no strides in the op's shape reach the elements. They then lie so, position by position, and
  // `geometry` is that of a copy on the host.
  std::optional<Geometry> scattered = {};
  std::optional<int> memory_of = {};  // for an output: the input that it overwrites

  const Geometry& as_passed() const { return real ? *real : geometry; }
  const Geometry& in_memory() const { return scattered ? *scattered : geometry; }
};

using Placements = std::vector<Placement>;

constexpr Index kBaseAlignment = 256;

}  // namespace ulpfuzz
