// Writes a repro in a worker, because doing so prepares the target, which may crash.
#pragma once

#include "minimize/repro/repro_source.hpp"
#include "worker/isolated_checker.hpp"
#include "worker/server.hpp"

namespace ulpfuzz {

// As `write_repro`, in the checker's worker.
std::filesystem::path write_repro_in(IsolatedChecker& checker, const Case& test_case,
                                     const Violation& violation, const std::filesystem::path& folder,
                                     const ReproSettings& settings);

void add_repro_handler(RequestHandlers& handlers);

}  // namespace ulpfuzz
