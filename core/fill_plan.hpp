// Everything needed to make one tensor's elements, as plain data that a CUDA kernel can take.
#pragma once

#include "core/recipe.hpp"

namespace ulpfuzz {

struct FillPlan {
  static constexpr int kMostAxes = 8;
  struct Axis {
    Index extent;
    Index stride;
    std::uint64_t weight;
    std::uint64_t pair_weight;  // the weight on the recipe's axis, 0 on the others
    Index first;                // the coordinate, in the whole tensor, of the first element that is made
    bool is_across;             // it is the axis before the recipe's
  };
  struct Place {
    Index offset;
    Site site;
  };

  Recipe recipe;
  DType dtype;
  std::uint64_t key;
  Index count;  // stored elements
  int rank;
  Axis axes[kMostAxes];  // slowest in memory first; broadcast axes are left out

  ULPFUZZ_PORTABLE static Place advance(Place place, const Axis& axis, Index coordinate) {
    const auto steps = static_cast<std::uint64_t>(axis.first + coordinate);
    return {place.offset + coordinate * axis.stride,
            {place.site.sum + steps * axis.weight,
             place.site.pair_sum + steps * axis.weight - (steps & 1) * axis.pair_weight,
             place.site.along + (axis.pair_weight != 0 ? axis.first + coordinate : 0),
             place.site.across + (axis.is_across ? axis.first + coordinate : 0)}};
  }

  // The place of the `number`th combination of the first `axis_count` axes.
  ULPFUZZ_PORTABLE Place locate(Index number, int axis_count) const {
    Place place{0, {0, 0, 0, 0}};
    for (int axis = axis_count - 1; axis > 0; --axis) {
      place = advance(place, axes[axis], number % axes[axis].extent);
      number /= axes[axis].extent;
    }
    return axis_count > 0 ? advance(place, axes[0], number) : place;
  }
};

}  // namespace ulpfuzz
