// From a real tensor's strides back to a Case's layout.
#pragma once

#include <optional>

#include "core/layout.hpp"

namespace ulpfuzz {

// The most compact layout that puts every element where `real` does. Not every permutation has one.
std::optional<Layout> layout_of_strides(const Geometry& real, Index offset);

}  // namespace ulpfuzz
