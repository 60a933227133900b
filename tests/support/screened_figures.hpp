// A benchmark's and a sweep's figures are the same from the screen as from the host.
#pragma once

#include <string>

#include "bench/sweep/sweep.hpp"
#include "check/screen/screen_engine.hpp"

namespace ulpfuzz::test {

// Returns how many launches of the engine tallied errors. `tile_bytes` cuts the case.
Index expect_same_error_figures(const ScreenEngine& engine, const std::string& case_text, double tile_bytes);

// Likewise.
Index expect_same_sweep(const ScreenEngine& engine, const Harness& harness, const bench::SweepJob& job);

}  // namespace ulpfuzz::test
