#include "core/layout_of_strides.hpp"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

namespace ulpfuzz {
namespace {

bool has_real_strides(const Geometry& real, const Layout& layout) {
  const Axes strides = lay_out(real.shape, layout).strides;
  for (int axis = 0; axis < real.shape.rank(); ++axis) {
    if (real.strides[axis] != kAnyStride && strides[axis] != real.strides[axis]) return false;
  }
  return true;
}

std::optional<Layout> spaced_like(const Geometry& real, Layout layout) {
  const int rank = real.shape.rank();
  Axes twos;
  for (int axis = 0; axis < rank; ++axis) twos.push_back(2);
  const Axes slowest_first = lay_out(twos, {.order = layout.order}).storage_order();
  const std::array<std::pair<Index Layout::*, int>, 4> spacings{
      {{&Layout::step, rank - 1},
       {&Layout::pad, rank - 2},
       {&Layout::plane_pad, rank > 3 ? rank - 3 : -1},
       {&Layout::gap, rank > 2 ? 0 : -1}}};
  for (const auto& [spacing, place] : spacings) {
    if (place < 0) continue;
    const auto axis = static_cast<int>(slowest_first[place]);
    if (real.strides[axis] == kAnyStride || layout.broadcasts(axis)) continue;
    const Index extra = real.strides[axis] - lay_out(real.shape, layout).strides[axis];
    if (extra < 0) return std::nullopt;
    layout.*spacing += extra;
  }
  return has_real_strides(real, layout) ? std::optional(layout) : std::nullopt;
}

}  // namespace

std::optional<Layout> layout_of_strides(const Geometry& real, Index offset) {
  Geometry known = real;
  for (int axis = 0; axis < real.shape.rank(); ++axis)
    known.strides[axis] = real.strides[axis] == kAnyStride ? real.span() : real.strides[axis];
  if (!known.is_nested()) return std::nullopt;
  Layout packed{.offset = offset};
  for (int axis = 0; axis < real.shape.rank(); ++axis) {
    if (real.strides[axis] == 0) packed.broadcast |= 1U << axis;
  }
  std::optional<Layout> spaced;
  // The strides of short and of broadcast axes say nothing of their places, so the named orders are tried
  // first.
  std::vector<Order> orders{Order::row, Order::col, Order::channels_last};
  Axes axes;
  for (int axis = 0; axis < real.shape.rank(); ++axis) axes.push_back(axis);
  while (std::next_permutation(&axes[0], &axes[0] + axes.rank())) orders.push_back(order_of(axes));
  for (const Order order : orders) {
    packed.order = order;
    if (has_real_strides(real, packed)) return packed;
    if (!spaced) spaced = spaced_like(real, packed);
  }
  if (spaced) return spaced;
  packed.order = order_of(known.storage_order());
  packed.strides = known.strides;
  return packed;
}

}  // namespace ulpfuzz
