#pragma once

#include "reference/estimate/black_box.hpp"

namespace ulpfuzz {

// Its budgets are a brief estimate, which `following` makes a full one if any output is outside it.
Reference estimated_reference(const BlackBoxOp& op, const Case& test_case, const Tensors& inputs,
                              const Contract& contract);

}  // namespace ulpfuzz
