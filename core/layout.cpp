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

// An order with no name holds 1 + each axis in so many bits, the fastest axis lowest.
constexpr int kBitsOfAnAxis = 4;

Axes listed_axes(Order order) {
  Axes axes;
  for (auto bits = static_cast<std::uint64_t>(order); bits != 0; bits >>= kBitsOfAnAxis)
    axes.push_back(static_cast<Index>(bits % (1U << kBitsOfAnAxis)) - 1);
  return axes;
}

Axes fastest_first(int rank, Order order) {
  if (!has_name(order)) {
    if (listed_axes(order).rank() == rank) return listed_axes(order);
    throw InputError(fmt::format("the order {} is not one of {} axes", name_of(order), rank));
  }
  Axes axes;
  const bool channels_first = order == Order::channels_last && rank > 2;
  if (channels_first) axes.push_back(1);
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (!channels_first || axis != 1) axes.push_back(axis);
  }
  if (order == Order::col && rank >= 2) std::swap(axes[0], axes[1]);
  return axes;
}

[[noreturn]] void refuse_span(const Axes& shape) {
  throw InputError(fmt::format("a tensor of shape {} is over the limit of 2^56 elements in memory",
                               describe_coordinates(shape)));
}

Geometry with_given_strides(const Axes& shape, const Layout& layout) {
  if (layout.strides.rank() != shape.rank()) {
    throw InputError(fmt::format("the strides {} are not those of {} axes",
                                 describe_coordinates(layout.strides), shape.rank()));
  }
  Geometry geometry{shape, layout.strides};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (layout.broadcasts(axis)) geometry.strides[axis] = 0;
    if (geometry.strides[axis] > kLargestSpan / kMaxRank / std::max<Index>(shape[axis], 1))
      refuse_span(shape);
  }
  return geometry;
}

}  // namespace

Order order_of(const Axes& slowest_first) {
  const int rank = slowest_first.rank();
  std::uint64_t bits = 0;
  for (int axis = 0; axis < rank; ++axis) {
    if (std::ranges::count(slowest_first, axis) != 1)
      throw InputError(fmt::format("an order of {} axes has each of 0 to {} once", rank, rank - 1));
    bits = bits << kBitsOfAnAxis | static_cast<std::uint64_t>(slowest_first[axis] + 1);
  }
  for (const Order named : {Order::row, Order::col, Order::channels_last}) {
    if (fastest_first(rank, named) == listed_axes(Order{bits})) return named;
  }
  return Order{bits};
}

Order tokens_first() { return order_of({0, 2, 1, 3}); }

std::string name_of(Order order) {
  if (has_name(order)) return std::string(spelling_of(kOrders, order));
  std::string digits;
  for (const Index axis : listed_axes(order)) digits.insert(0, std::to_string(axis));
  return digits;
}

Order parse_order(std::string_view text) {
  const std::string_view digits = trimmed(text);
  if (folded(digits) == "bshd") return tokens_first();
  if (digits.empty() || digits.size() > kMaxRank ||
      digits.find_first_not_of("0123456789") != std::string_view::npos)
    return parse_spelling(kOrders, "layout order", text);
  Axes axes;
  for (const char digit : digits) axes.push_back(digit - '0');
  return order_of(axes);
}

Geometry lay_out(const Axes& shape, const Layout& layout) {
  if (layout.has_strides()) return with_given_strides(shape, layout);
  const int rank = shape.rank();
  const Axes axes = fastest_first(rank, layout.order);
  Geometry geometry{shape, Axes::zeros(rank)};
  Index stride = layout.step;
  for (int place = 0; place < rank; ++place) {
    const auto axis = static_cast<int>(axes[place]);
    if (place == 1) stride += layout.pad;
    if (place == 2 && rank > 3) stride += layout.plane_pad;
    if (place >= 2 && place == rank - 1) stride += layout.gap;
    if (layout.broadcasts(axis)) continue;
    geometry.strides[axis] = stride;
    if (__builtin_mul_overflow(stride, std::max<Index>(shape[axis], 1), &stride) || stride > kLargestSpan)
      refuse_span(shape);
  }
  return geometry;
}

std::string describe(const Layout& layout) {
  std::string text =
      layout.has_strides() ? "strides " + describe_coordinates(layout.strides) : name_of(layout.order);
  if (layout.step != 1) text += fmt::format(", step {}", layout.step);
  if (layout.pad != 0) text += fmt::format(", pad {}", layout.pad);
  if (layout.plane_pad != 0) text += fmt::format(", plane_pad {}", layout.plane_pad);
  if (layout.gap != 0) text += fmt::format(", gap {}", layout.gap);
  if (layout.offset != 0) text += fmt::format(", offset {}", layout.offset);
  for (int axis = 0; axis < kMaxRank; ++axis) {
    if (layout.broadcasts(axis)) text += fmt::format(", broadcast {}", axis);
  }
  return text;
}

}  // namespace ulpfuzz
