// The op of a target that has a PyTorch reference. Python has worked out its shapes and costs, makes its
// inputs, and measures the errors that rounding explains.
#pragma once

#include "core/json.hpp"
#include "kernels/runtime/device.hpp"
#include "reference/op/op.hpp"

namespace ulpfuzz {

// `definition` is from python/ulpfuzz/_problems/analysis.py, and `number` is the target's in Python.
std::unique_ptr<Op> make_problem_op(const Json& definition, Index number, DeviceKind device);

}  // namespace ulpfuzz
