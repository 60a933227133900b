// The three passes of a convolution as one kind of sum: a patch times a kernel. A hole is a place in the
// patch that has no element, because it is padding or a stride skips it.
//
//   pass     an element is      a term is        patch from  kernel from
//   forward  [n][k][0, oh, ow]  [c][r, s]        x           weight
//   data     [n][c][0, h, w]    [k][r, s]        grad_out    weight
//   filter   [0][k][c, r, s]    [n][oh, ow]      x           grad_out
//            [sample][channel][place]  [plane][tap]
#pragma once

#include "reference/bounds/dot_budget.hpp"
#include "reference/ops/sliding_window.hpp"

namespace ulpfuzz {

enum class Pass { forward, data, filter };

// The images of one tensor that a sum runs through: from [first, second] on, along axis 0 or 1.
struct Planes {
  Index first;
  Index second;
  int axis;

  ULPFUZZ_PORTABLE Index offset(Index plane, Index first_stride, Index second_stride) const {
    return first * first_stride + second * second_stride + plane * (axis == 0 ? first_stride : second_stride);
  }
};

struct ConvolutionTerms {
  Pass pass;
  WindowAxis rows;
  WindowAxis columns;
  TensorView patches;
  TensorView kernels;
  Index channels;
  Index group_channels;
  Index planes;
  Axes places;

  ULPFUZZ_PORTABLE Index taps() const { return kernels.shape()[2] * kernels.shape()[3]; }
  ULPFUZZ_PORTABLE Index count() const { return planes * taps(); }

  ULPFUZZ_PORTABLE Planes patch_planes(Index sample, Index channel, Index place_plane) const {
    const Index group = channel / group_channels;
    if (pass == Pass::filter) return {0, group * places[0] + place_plane, 0};
    return {sample, group * planes, 1};
  }

  ULPFUZZ_PORTABLE Planes kernel_planes(Index channel) const {
    if (pass == Pass::forward) return {channel, 0, 1};
    if (pass == Pass::filter) return {0, channel, 0};
    return {channel / group_channels * planes, channel % group_channels, 0};
  }

  // Along axis 2 or 3 of the patches' tensor; kNoElement for a hole.
  ULPFUZZ_PORTABLE Index patch_coordinate(int axis, Index place, Index tap) const {
    const WindowAxis& window = axis == 2 ? rows : columns;
    if (pass == Pass::forward) return window.input_at(place, tap);
    if (pass == Pass::filter) return window.input_at(tap, place);
    const Index start = place + window.pad - tap * window.dilation;
    if (start < 0 || (window.stride > 1 && start % window.stride != 0)) return kNoElement;
    const Index output = window.stride > 1 ? start / window.stride : start;
    return output < patches.shape()[axis] ? output : kNoElement;
  }

  struct Element {
    Planes patch;
    Planes kernel;
    Index row;
    Index column;
  };

  ULPFUZZ_PORTABLE Element element_at(Index sample, Index channel, Index place) const {
    const Index row = place / places[2];
    return {patch_planes(sample, channel, row / places[1]), kernel_planes(channel), row % places[1],
            place % places[2]};
  }

  ULPFUZZ_PORTABLE static double value_at(const TensorView& tensor, const Planes& planes, Index plane,
                                          Index row, Index column) {
    const Axes& strides = tensor.geometry.strides;
    const Index offset =
        planes.offset(plane, strides[0], strides[1]) + row * strides[2] + column * strides[3];
    return load_value(tensor.dtype, tensor.data, offset);
  }

  struct Factors {
    double patch;
    double kernel;
    bool is_hole;  // then both are zero
  };

  ULPFUZZ_PORTABLE Factors factors(const Element& element, Index term) const {
    const Index plane = term / taps();
    const Index tap_row = term % taps() / kernels.shape()[3];
    const Index tap_column = term % kernels.shape()[3];
    const Index row = patch_coordinate(2, element.row, tap_row);
    const Index column = patch_coordinate(3, element.column, tap_column);
    if (row == kNoElement || column == kNoElement) return {0, 0, true};
    return {value_at(patches, element.patch, plane, row, column),
            value_at(kernels, element.kernel, plane, tap_row, tap_column), false};
  }

  // Sums in blocks, so that its rounding error has the same bound as the fast reference's other sums.
  template <class Real>
  ULPFUZZ_PORTABLE Real sum_without_holes(const Element& element) const {
    Real total = 0;
    double nonfinite = 0;
    for (Index first = 0; first < count(); first += kDotBlock) {
      Real sum = 0;
      for (Index term = first; term < lesser(first + kDotBlock, count()); ++term) {
        const auto [patch, kernel, is_hole] = factors(element, term);
        if (std::isfinite(patch) && std::isfinite(kernel)) {
          sum += static_cast<Real>(patch) * kernel;
        } else if (nonfinite += patch * kernel; std::isnan(nonfinite)) {
          return nonfinite;
        }
      }
      total += sum;
    }
    return total + nonfinite;
  }

  // `dot` has zeros in the holes. A hole is no term, but a target may take it for a zero, and zero times Inf
  // is NaN.
  template <class Real, class Facts, class HasHoles>
  ULPFUZZ_PORTABLE Expected<Real> expect(const DotBudget<Real>& budget, const Element& element,
                                         DotSums<Real> dot, const Facts& of_kernel, const Facts& of_patch,
                                         HasHoles has_holes) const {
    const bool ambiguous = std::isnan(dot.sum) && has_holes();
    if (ambiguous) {
      dot.sum = sum_without_holes<Real>(element);
      dot.peak = dot.magnitude;
    }
    Expected<Real> expected = budget.expect(dot, of_kernel, of_patch, 0);
    if (ambiguous && !std::isnan(dot.sum)) expected.flags |= kMayBeNonfinite;
    return expected;
  }
};

}  // namespace ulpfuzz
