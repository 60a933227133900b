// The three passes of a convolution as one kind of sum: a patch times a kernel. A hole is a place in the
// patch that has no element, because it is padding or a stride skips it.
//
//   pass     an element is      a term is        patch from  kernel from
//   forward  [n][k][0, oh, ow]  [c][r, s]        x           weight
//   data     [n][c][0, h, w]    [k][r, s]        grad_out    weight
//   filter   [0][k][c, r, s]    [n][oh, ow]      x           grad_out
//            [sample][channel][place]  [plane][tap]
#pragma once

#include "reference/op/reference.hpp"
#include "reference/ops/sliding_window.hpp"

namespace ulpfuzz {

enum class Pass { forward, data, filter };

// The images of one tensor that a sum runs through: from [first, second] on, along axis 0 or 1.
struct Planes {
  Index first;
  Index second;
  int axis;

  Index offset(Index plane, Index first_stride, Index second_stride) const {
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

  Index taps() const { return kernels.shape()[2] * kernels.shape()[3]; }
  Index count() const { return planes * taps(); }

  Planes patch_planes(Index sample, Index channel, Index place_plane) const {
    const Index group = channel / group_channels;
    if (pass == Pass::filter) return {0, group * places[0] + place_plane, 0};
    return {sample, group * planes, 1};
  }

  Planes kernel_planes(Index channel) const {
    if (pass == Pass::forward) return {channel, 0, 1};
    if (pass == Pass::filter) return {0, channel, 0};
    return {channel / group_channels * planes, channel % group_channels, 0};
  }

  // Along axis 2 or 3 of the patches' tensor; kNoElement for a hole.
  Index patch_coordinate(int axis, Index place, Index tap) const {
    const WindowAxis& window = axis == 2 ? rows : columns;
    if (pass == Pass::forward) return window.input_at(place, tap);
    if (pass == Pass::filter) return window.input_at(tap, place);
    const Index start = place + window.pad - tap * window.dilation;
    if (start < 0 || (window.stride > 1 && start % window.stride != 0)) return kNoElement;
    const Index output = window.stride > 1 ? start / window.stride : start;
    return output < patches.shape()[axis] ? output : kNoElement;
  }
};

}  // namespace ulpfuzz
