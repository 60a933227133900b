// From the strides that a real tensor has to a Layout.
#pragma once

#include <optional>

#include "core/layout.hpp"

namespace ulpfuzz {

// Stands for the stride of an axis of one element that the real tensor lacks.
constexpr Index kAnyStride = -1;

// It lists the strides only if no order and spacing give them. The stride of an axis of one element counts
// too, since frameworks choose their kernels by it. Nothing if the axes overlap, as those of sliding windows
// do.
std::optional<Layout> layout_of_strides(const Geometry& real, Index offset);

}  // namespace ulpfuzz
