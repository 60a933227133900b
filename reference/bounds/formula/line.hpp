// The elements of a row, a column or a channel, numbered from 0.
#pragma once

#include "core/tensor.hpp"

namespace ulpfuzz {

class Line {
 public:
  // Stands for an operand that was left out.
  ULPFUZZ_PORTABLE static Line constant(double value) {
    Line line;
    line.constant_ = value;
    return line;
  }

  // Along the last of four axes.
  ULPFUZZ_PORTABLE static Line in_head(const TensorView& tensor, Index batch, Index head, Index row) {
    const Axes& strides = tensor.geometry.strides;
    return {tensor, batch * strides[0] + head * strides[1] + row * strides[2], tensor.shape()[3], strides[3]};
  }
  ULPFUZZ_PORTABLE static Line row(const TensorView& matrix, Index row) {
    return {matrix, row * matrix.geometry.strides[0], matrix.shape()[1], matrix.geometry.strides[1]};
  }
  ULPFUZZ_PORTABLE static Line column(const TensorView& matrix, Index column) {
    return {matrix, column * matrix.geometry.strides[1], matrix.shape()[0], matrix.geometry.strides[0]};
  }
  ULPFUZZ_PORTABLE static Line vector(const TensorView& tensor, double if_absent = 0) {
    return tensor.present() ? Line(tensor, 0, tensor.shape()[0], tensor.geometry.strides[0])
                            : constant(if_absent);
  }
  ULPFUZZ_PORTABLE static Line channel(const TensorView& images, Index channel) {
    const auto& [shape, strides] = images.geometry;
    Line line(images, channel * strides[1], shape[0] * shape[2] * shape[3], strides[3]);
    line.image_ = {shape[2], shape[3], strides[0], strides[2]};
    return line;
  }
  ULPFUZZ_PORTABLE static Line in_sample(const TensorView& images, Index sample, Index first_channel,
                                         Index channels) {
    const auto& [shape, strides] = images.geometry;
    Line line(images, sample * strides[0] + first_channel * strides[1], channels * shape[2] * shape[3],
              strides[3]);
    line.image_ = {shape[2], shape[3], strides[1], strides[2]};
    return line;
  }

  // A vector's elements from `first` on, each so many times.
  ULPFUZZ_PORTABLE Line repeated(Index first, Index times) const {
    Line line = *this;
    line.first_ += first * stride_;
    line.size_ = (size_ - first) * times;
    line.stride_ = 0;
    line.image_ = {1, times, stride_, 0};
    return line;
  }

  ULPFUZZ_PORTABLE Index size() const { return size_; }

  ULPFUZZ_PORTABLE double operator[](Index i) const {
    if (data_ == nullptr) return constant_;
    Index offset = first_;
    if (image_.width > 0) {
      const Index row = i / image_.width;
      offset += row / image_.height * image_.stride + row % image_.height * image_.row_stride;
      i %= image_.width;
    }
    return load_value(dtype_, data_, offset + i * stride_);
  }

 private:
  struct Image {
    Index height = 0;
    Index width = 0;
    Index stride = 0;
    Index row_stride = 0;
  };

  Line() = default;
  ULPFUZZ_PORTABLE Line(const TensorView& tensor, Index first, Index size, Index stride)
      : dtype_(tensor.dtype), data_(tensor.data), first_(first), size_(size), stride_(stride) {}

  DType dtype_ = DType::f32;
  const std::byte* data_ = nullptr;
  Index first_ = 0;
  Index size_ = 0;
  Index stride_ = 0;
  Image image_;
  double constant_ = 0;
};

}  // namespace ulpfuzz
