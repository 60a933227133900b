// The gradient of max pooling, which has several right answers where maxima tie.
#pragma once

#include "reference/op/op.hpp"

namespace ulpfuzz::pool2d {

Reference max_gradient_reference(const Case& test_case, const Tensors& inputs, const Contract& contract);

}  // namespace ulpfuzz::pool2d
