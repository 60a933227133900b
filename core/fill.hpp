// Making an operand's elements in host memory.
#pragma once

#include "core/case.hpp"
#include "core/fill_plan.hpp"

namespace ulpfuzz {

// With an `origin`, for the block of the operand that begins there.
FillPlan plan_fill(const Operand& operand, std::uint64_t seed, const Geometry& geometry,
                   const Axes& origin = {});

// Writes the elements and leaves the gaps between them alone.
void fill_from_recipe(const FillPlan& plan, std::byte* data);

}  // namespace ulpfuzz
