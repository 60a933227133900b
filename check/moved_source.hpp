// Which file of targets a stored case runs, after its project was copied or when --source names another.
#pragma once

#include <filesystem>

#include "core/json.hpp"

namespace ulpfuzz {

// The field of a finding that names the folder which it was saved in.
constexpr const char* kSavedIn = "saved_in";

// `stored` is a Case that was read from `file`, and `saved_in` is empty if that does not say where it was
// saved. Returns it with the target and the source that should run now. Throws InputError if --source was
// given and has no such target.
Json with_present_source(Json stored, const std::filesystem::path& file,
                         const std::filesystem::path& saved_in);

}  // namespace ulpfuzz
