// The elements of a row, a column or a channel, numbered from 0.
#pragma once

#include "core/tensor.hpp"

namespace ulpfuzz {

class Line {
 public:
  // Stands for an operand that was left out.
  static Line constant(double value) {
    Line line;
    line.constant_ = value;
    return line;
  }

  // Along one axis, from the element whose other coordinates are given.
  static Line along(const TensorView& tensor, int axis, const Axes& start) {
    return {tensor, tensor.geometry.offset_of(start), tensor.shape()[axis], tensor.geometry.strides[axis]};
  }
  static Line row(const TensorView& matrix, Index row) {
    return {matrix, row * matrix.geometry.strides[0], matrix.shape()[1], matrix.geometry.strides[1]};
  }
  static Line column(const TensorView& matrix, Index column) {
    return {matrix, column * matrix.geometry.strides[1], matrix.shape()[0], matrix.geometry.strides[0]};
  }
  static Line vector(const TensorView& tensor, double if_absent = 0) {
    return tensor.present() ? Line(tensor, 0, tensor.shape()[0], tensor.geometry.strides[0])
                            : constant(if_absent);
  }
  static Line channel(const TensorView& images, Index channel) {
    const auto& [shape, strides] = images.geometry;
    Line line(images, channel * strides[1], shape[0] * shape[2] * shape[3], strides[3]);
    line.image_ = {shape[2], shape[3], strides[0], strides[2]};
    return line;
  }

  Index size() const { return size_; }

  double operator[](Index i) const {
    if (data_ == nullptr) return constant_;
    Index offset = first_;
    if (image_.width > 0) {
      const Index row = i / image_.width;
      offset += row / image_.height * image_.stride + row % image_.height * image_.row_stride;
      i %= image_.width;
    }
    offset += i * stride_;
    if (dtype_ == DType::f32) return decode(DType::f32, load_bits(DType::f32, data_, offset));
    if (dtype_ == DType::bf16) return decode(DType::bf16, load_bits(DType::bf16, data_, offset));
    if (dtype_ == DType::f16) return decode(DType::f16, load_bits(DType::f16, data_, offset));
    return read_any(dtype_, data_, offset);
  }

 private:
  struct Image {
    Index height = 0;
    Index width = 0;
    Index stride = 0;
    Index row_stride = 0;
  };

  Line() = default;
  Line(const TensorView& tensor, Index first, Index size, Index stride)
      : dtype_(tensor.dtype), data_(tensor.data), first_(first), size_(size), stride_(stride) {}

  [[gnu::noinline, gnu::pure]] static double read_any(DType type, const std::byte* data, Index offset) {
    return with_constant(type, [&](auto dtype) { return decode(dtype, load_bits(dtype, data, offset)); });
  }

  DType dtype_ = DType::f32;
  const std::byte* data_ = nullptr;
  Index first_ = 0;
  Index size_ = 0;
  Index stride_ = 0;
  Image image_;
  double constant_ = 0;
};

}  // namespace ulpfuzz
