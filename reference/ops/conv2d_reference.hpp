// The true values and budgets of a convolution's three passes.
#pragma once

#include <algorithm>

#include "reference/op/op.hpp"
#include "reference/ops/conv2d_terms.hpp"

namespace ulpfuzz {

inline WindowAxis filter_axis(const Case& test_case, const std::string& size, const char* taps) {
  return {test_case.dim(size), test_case.dim(taps), window_attribute(test_case, "stride_" + size, 1),
          window_attribute(test_case, "pad_" + size, 0), window_attribute(test_case, "dilation_" + size, 1)};
}

constexpr Index kMostGroups = Index{1} << 40;

inline Index groups_of(const Case& test_case) {
  return static_cast<Index>(std::clamp(test_case.attribute("groups"), 1.0, double{kMostGroups}));
}

Reference convolution_reference(Pass pass, const Case& test_case, const Tensors& inputs,
                                const Contract& contract);

std::optional<ScreenProgram> convolution_screen(Pass pass, const Case& test_case, const Tensors& inputs,
                                                const Contract& contract);

}  // namespace ulpfuzz
