#pragma once

#include <string>

#include "check/screen/screen_engine.hpp"

namespace ulpfuzz::test {

// Random cases of each target get the same outcome from a resident arena, in tiles of a few elements, as in
// host memory. Targets that crash, hang or differ between runs are left out. Returns the symptoms that were
// seen. With an `engine`, the resident cases are screened, in tiles too.
std::string expect_same_outcomes_in_tiles(const std::string& pattern, Index cases,
                                          const ScreenEngine* engine = nullptr);

}  // namespace ulpfuzz::test
