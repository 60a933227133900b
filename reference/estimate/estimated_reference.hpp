#pragma once

#include "reference/estimate/black_box.hpp"

namespace ulpfuzz {

// The budgets start as a quick estimate. `following` runs the full probes if any output fails that estimate.
Reference estimated_reference(const BlackBoxOp& op, const Case& test_case, const Tensors& inputs,
                              const Contract& contract);

}  // namespace ulpfuzz
