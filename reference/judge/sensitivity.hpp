// How far true results move when the inputs are rounded once more. Rounding an intermediate does about as
// much, and unlike a budget this does not grow with the length of a formula or of its sums.
#pragma once

#include "reference/op/op.hpp"

namespace ulpfuzz {

// The fast reference's values for `count` elements of an output, from position `first`.
std::vector<double> true_results(const Op& op, const Case& test_case, const Tensors& inputs, int operand,
                                 Index first, Index count);

// For those elements: the root mean square of each one's change, when
// every input number moves to a neighbour in its dtype. It is infinite where a result may become anything.
std::vector<double> sensitivities(const Op& op, const Case& test_case, const Tensors& inputs, int operand,
                                  Index first, Index count);

}  // namespace ulpfuzz
