// Shapes, strides and views of tensors.
#pragma once

#include <array>
#include <initializer_list>
#include <span>
#include <string>

#include "core/dtype.hpp"

namespace ulpfuzz {

constexpr int kMaxRank = 8;

// One number per axis: a shape, strides or coordinates.
class Axes {
 public:
  Axes() = default;
  Axes(std::initializer_list<Index> values) {
    for (const Index value : values) push_back(value);
  }
  static Axes zeros(int rank) {
    Axes axes;
    axes.rank_ = rank;
    return axes;
  }

  constexpr int rank() const { return rank_; }
  void push_back(Index value) { values_.at(static_cast<std::size_t>(rank_++)) = value; }
  constexpr Index& operator[](int axis) { return values_[static_cast<std::size_t>(axis)]; }
  constexpr Index operator[](int axis) const { return values_[static_cast<std::size_t>(axis)]; }
  const Index* begin() const { return values_.data(); }
  const Index* end() const { return values_.data() + rank_; }
  bool operator==(const Axes&) const = default;

 private:
  std::array<Index, kMaxRank> values_{};
  int rank_ = 0;
};

Index element_count(const Axes& shape);

// An element's "position" is its number in row-major order, whatever the layout.
Axes coordinates_at(const Axes& shape, Index position);
Index position_of(const Axes& shape, const Axes& coordinates);

// Coordinates in a part of a tensor that begins at `origin`, from those in the whole, and back.
Axes relative_to(const Axes& origin, Axes coordinates);
Axes shifted_by(const Axes& origin, Axes coordinates);

std::string describe_coordinates(const Axes& coordinates);  // "[0, 5, 2]"

// Strides are in elements. A stride of 0 broadcasts.
struct Geometry {
  Axes shape;
  Axes strides;

  Index offset_of(const Axes& coordinates) const;

  // Elements from the first to the last, gaps included.
  Index span() const;

  // The same elements in the same order, on as few axes as possible, and at least one.
  Geometry merged() const;

  // The axes from the largest stride to the smallest.
  Axes storage_order() const;

  // Whether each axis that is not broadcast steps over all the faster ones, so that no two elements meet.
  bool is_nested() const;

  // Each stored element once, in the order of memory.
  Geometry stored() const;
};

// Calls body(offset, stride, length) for the evenly spaced runs that make up a range of positions.
template <class Body>
void for_each_run(const Geometry& geometry, Index first, Index count, Body&& body) {
  if (count == 0) return;
  const Geometry flat = geometry.merged();
  const int inner = flat.shape.rank() - 1;
  Axes at = coordinates_at(flat.shape, first);
  Index offset = flat.offset_of(at);
  while (true) {
    const Index length = std::min(count, flat.shape[inner] - at[inner]);
    body(offset, flat.strides[inner], length);
    count -= length;
    if (count == 0) return;
    offset -= at[inner] * flat.strides[inner];
    at[inner] = 0;
    for (int axis = inner - 1; axis >= 0; --axis) {
      offset += flat.strides[axis];
      if (++at[axis] < flat.shape[axis]) break;
      offset -= at[axis] * flat.strides[axis];
      at[axis] = 0;
    }
  }
}

// Does not own its data. An absent optional operand has none.
struct TensorView {
  DType dtype = DType::f32;
  Geometry geometry;
  std::byte* data = nullptr;

  constexpr bool present() const { return data != nullptr; }
  constexpr const Axes& shape() const { return geometry.shape; }
  Index size() const { return present() ? element_count(geometry.shape) : 0; }

  std::uint64_t bits_at(const Axes& coordinates) const {
    return load_bits(dtype, data, geometry.offset_of(coordinates));
  }
  double at(const Axes& coordinates) const { return decode(dtype, bits_at(coordinates)); }
  double at_position(Index position) const { return at(coordinates_at(shape(), position)); }
  void set(const Axes& coordinates, double value) const {
    store_bits(dtype, data, geometry.offset_of(coordinates), encode(dtype, value));
  }

  // Consecutive positions, starting at `first`.
  void read(Index first, std::span<double> values) const;
  void read_bits(Index first, std::span<std::uint64_t> bits) const;

  TensorView slice(int axis, Index first, Index count) const;
};

// Between tensors of one dtype and as many elements, in any layouts, position by position.
void copy_elements(const TensorView& from, const TensorView& to);

}  // namespace ulpfuzz
