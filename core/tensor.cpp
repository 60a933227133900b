#include "core/tensor.hpp"

#include <fmt/format.h>

#include <numeric>
#include <vector>

namespace ulpfuzz {
namespace {

// Calls visit(dtype as a constant, offset, number in the range) for each element of a range.
template <class Visit>
void for_each_element(const TensorView& view, Index first, Index count, Visit visit) {
  with_constant(view.dtype, [&](auto dtype) {
    Index done = 0;
    for_each_run(view.geometry, first, count, [&](Index offset, Index stride, Index length) {
      for (Index i = 0; i < length; ++i) visit(dtype, offset + i * stride, done + i);
      done += length;
    });
  });
}

}  // namespace

Index element_count(const Axes& shape) {
  if (std::ranges::find(shape, 0) != shape.end()) return 0;
  return std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies<>{});
}

Axes coordinates_at(const Axes& shape, Index position) {
  Axes coordinates = Axes::zeros(shape.rank());
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    coordinates[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return coordinates;
}

Index position_of(const Axes& shape, const Axes& coordinates) {
  Index position = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) position = position * shape[axis] + coordinates[axis];
  return position;
}

Axes relative_to(const Axes& origin, Axes coordinates) {
  for (int axis = 0; axis < coordinates.rank(); ++axis) coordinates[axis] -= origin[axis];
  return coordinates;
}

Axes shifted_by(const Axes& origin, Axes coordinates) {
  for (int axis = 0; axis < coordinates.rank(); ++axis) coordinates[axis] += origin[axis];
  return coordinates;
}

std::string describe_coordinates(const Axes& coordinates) {
  return fmt::format("[{}]", fmt::join(coordinates.begin(), coordinates.end(), ", "));
}

Index Geometry::offset_of(const Axes& coordinates) const {
  return std::inner_product(coordinates.begin(), coordinates.end(), strides.begin(), Index{0});
}

Index Geometry::span() const {
  if (element_count(shape) == 0) return 0;
  Index last = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) last += (shape[axis] - 1) * strides[axis];
  return last + 1;
}

Geometry Geometry::merged() const {
  Geometry flat;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    const int last = flat.shape.rank() - 1;
    if (last >= 0 && flat.strides[last] == shape[axis] * strides[axis]) {
      flat.shape[last] *= shape[axis];
      flat.strides[last] = strides[axis];
    } else {
      flat.shape.push_back(shape[axis]);
      flat.strides.push_back(strides[axis]);
    }
  }
  return flat.shape.rank() == 0 ? Geometry{{1}, {1}} : flat;
}

Axes Geometry::storage_order() const {
  Axes order;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    order.push_back(axis);
    for (int at = axis; at > 0 && strides[static_cast<int>(order[at - 1])] < strides[axis]; --at) {
      std::swap(order[at - 1], order[at]);
    }
  }
  return order;
}

bool Geometry::is_nested() const {
  const Geometry ordered = stored();
  Index last = 0;
  for (int axis = ordered.shape.rank() - 1; axis >= 0; --axis) {
    if (ordered.strides[axis] <= last) return false;
    last += (ordered.shape[axis] - 1) * ordered.strides[axis];
  }
  return true;
}

Geometry Geometry::stored() const {
  if (element_count(shape) == 0) return {{0}, {1}};
  Geometry ordered;
  for (const Index entry : storage_order()) {
    const auto axis = static_cast<int>(entry);
    if (strides[axis] == 0) continue;
    ordered.shape.push_back(shape[axis]);
    ordered.strides.push_back(strides[axis]);
  }
  return ordered.merged();
}

void TensorView::read(Index first, std::span<double> values) const {
  for_each_element(*this, first, std::ssize(values),
                   [in = data, out = values.data()](auto type, Index offset, Index i) {
                     out[i] = decode(type, load_bits(type, in, offset));
                   });
}

void TensorView::read_bits(Index first, std::span<std::uint64_t> bits) const {
  for_each_element(*this, first, std::ssize(bits),
                   [in = data, out = bits.data()](auto type, Index offset, Index i) {
                     out[i] = load_bits(type, in, offset);
                   });
}

TensorView TensorView::slice(int axis, Index first, Index count) const {
  TensorView part = *this;
  part.geometry.shape[axis] = count;
  if (size() > 0) part.data += first * geometry.strides[axis] * size_of(dtype);
  return part;
}

void copy_elements(const TensorView& from, const TensorView& to) {
  constexpr Index kElementsAtOnce = 4096;
  std::vector<std::uint64_t> bits;
  for (Index first = 0; first < from.size(); first += kElementsAtOnce) {
    bits.resize(static_cast<std::size_t>(std::min(kElementsAtOnce, from.size() - first)));
    from.read_bits(first, bits);
    for_each_element(to, first, std::ssize(bits),
                     [&](auto type, Index offset, Index i) { store_bits(type, to.data, offset, bits[i]); });
  }
}

}  // namespace ulpfuzz
