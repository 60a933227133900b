// Calls the functions of a user's op across the plug-in ABI. Only a worker may.
#pragma once

#include <optional>
#include <string>

#include "reference/estimate/black_box.hpp"
#include "ulpfuzz/plugin_op.h"

namespace ulpfuzz {

// Gives the reason if the reference refuses the inputs. Throws InputError if it fails.
std::optional<std::string> call_reference(const Op& op, const ulpfuzz_op& abi, const Case& test_case,
                                          Arguments& arguments, Evaluation how);

// Throws UnsupportedCase and InputError.
void call_budget(const Op& op, const ulpfuzz_op& abi, const Case& test_case, Arguments& arguments);

}  // namespace ulpfuzz
