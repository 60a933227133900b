// Completing a case whose operands come from files: their shapes give the dims, and their types the dtypes.
#pragma once

#include <filesystem>

#include "check/harness.hpp"
#include "core/arrays/user_array.hpp"

namespace ulpfuzz {

// `test_case` has been read from `typed`. Fills in the dims and dtypes that `typed` leaves out, and each
// file's whole path, array and origin. Throws InputError if the files do not fit the op or each other.
void fit_case_to_files(const Harness& harness, const Json& typed, Case& test_case);

// Hashes each operand's array and records the hash. Throws InputError if the case has a different one.
void pin_files(Case& test_case);

// The JSON of a Case, with its relative paths taken from `folder` and not from the working directory.
Json with_files_in(const std::filesystem::path& folder, Json typed);

// The reverse, for a Case or a finding that is saved in `folder`: files in that folder get relative paths. A
// finding of a user's file also records the folder, so that a moved project can be recognised.
Json with_files_relative_to(const std::filesystem::path& folder, Json saved);

// Opens the array, and completes its path and name in `file` so that any other process finds the same one.
UserArray open_and_settle(FileValues& file, const std::string& operand);

constexpr std::string_view kTransposeAdvice =
    "If Julia or MATLAB wrote it, its axes are reversed, and .T after the array's name turns them back";

// The array's shape in the operand's axes. Throws InputError if it has axes that the op cannot fold away.
Axes shape_as_operand(const Op& op, int operand, const UserArray& array);

}  // namespace ulpfuzz
