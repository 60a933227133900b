// What the inputs of a user's op tell of the errors to expect, since its formula is not known.
#pragma once

#include "reference/estimate/black_box.hpp"

namespace ulpfuzz {

// A larger input may overflow an intermediate of the contract's arithmetic.
double usual_inputs_below(const Contract& contract);

// NaN, Inf or too large. -Inf among logits is a mask, and usual.
bool is_unusual(const OperandSpec& operand, double value, double largest_usual);

// The element flags of every result that depends on an unusual input; 0 if there is none.
unsigned input_flags(const Op& op, const Arguments& given, const Contract& contract);

// The share of the rounding errors in one chain of `terms` additions that may point one way, from 0 to 1.
double rounding_bias_of(const Op& op, const Case& test_case, const Arguments& given, const Contract& contract,
                        Index terms);

}  // namespace ulpfuzz
