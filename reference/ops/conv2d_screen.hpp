// The true values and budgets of a convolution's three passes.
#pragma once

#include <algorithm>

#include "reference/op/op.hpp"
#include "reference/ops/conv2d_terms.hpp"

namespace ulpfuzz {

inline WindowAxis filter_axis(const Case& item, const std::string& size, const char* taps) {
  return {item.dim(size), item.dim(taps), window_attribute(item, "stride_" + size, 1),
          window_attribute(item, "pad_" + size, 0), window_attribute(item, "dilation_" + size, 1)};
}

constexpr Index kMostGroups = Index{1} << 40;

inline Index groups_of(const Case& item) {
  return static_cast<Index>(std::clamp(item.attribute("groups"), 1.0, double{kMostGroups}));
}

Reference convolution_reference(Pass pass, const Case& item, const Tensors& inputs, const Contract& contract);

}  // namespace ulpfuzz
