#include "core/layout.hpp"

#include <fmt/core.h>

#include "core/names.hpp"

namespace ulpfuzz {
namespace {

constexpr Spelling<Order> kOrders[] = {
    {"row", Order::row},
    {"col", Order::col},
    {"channels_last", Order::channels_last},
    {"row_major", Order::row},
    {"contiguous", Order::row},
    {"nchw", Order::row},
    {"col_major", Order::col},
    {"column_major", Order::col},
    {"column", Order::col},
    {"transposed", Order::col},
    {"nhwc", Order::channels_last},
};

// Leaves room to turn a span into bytes and to add several.
constexpr Index kLargestSpan = Index{1} << 56;

Axes fastest_first(int rank, Order order) {
  Axes axes;
  const bool channels_first = order == Order::channels_last && rank > 2;
  if (channels_first) axes.push_back(1);
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (!channels_first || axis != 1) axes.push_back(axis);
  }
  if (order == Order::col && rank >= 2) std::swap(axes[0], axes[1]);
  return axes;
}

}  // namespace

std::string_view name_of(Order order) { return spelling_of(kOrders, order); }
Order parse_order(std::string_view text) { return parse_spelling(kOrders, "layout order", text); }

Geometry lay_out(const Axes& shape, const Layout& layout) {
  const int rank = shape.rank();
  const Axes axes = fastest_first(rank, layout.order);
  Geometry geometry{shape, Axes::zeros(rank)};
  Index stride = layout.step;
  for (int place = 0; place < rank; ++place) {
    const auto axis = static_cast<int>(axes[place]);
    if (place == 1) stride += layout.pad;
    if (place >= 2 && place == rank - 1) stride += layout.gap;
    if (layout.broadcasts(axis)) continue;
    geometry.strides[axis] = stride;
    if (__builtin_mul_overflow(stride, std::max<Index>(shape[axis], 1), &stride) || stride > kLargestSpan) {
      throw InputError(fmt::format("a tensor of shape {} is over the limit of 2^56 elements in memory",
                                   describe_coordinates(shape)));
    }
  }
  return geometry;
}

std::string describe(const Layout& layout) {
  std::string text(name_of(layout.order));
  if (layout.step != 1) text += fmt::format(", step {}", layout.step);
  if (layout.pad != 0) text += fmt::format(", pad {}", layout.pad);
  if (layout.gap != 0) text += fmt::format(", gap {}", layout.gap);
  if (layout.offset != 0) text += fmt::format(", offset {}", layout.offset);
  for (int axis = 0; axis < kMaxRank; ++axis) {
    if (layout.broadcasts(axis)) text += fmt::format(", broadcast {}", axis);
  }
  return text;
}

}  // namespace ulpfuzz
