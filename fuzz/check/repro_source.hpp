// A standalone program that makes a case's call and tests one output element.
#pragma once

#include "fuzz/check/finding.hpp"

namespace ulpfuzz {

// Whether a repro can show the violation: it must be one element against its true value.
bool has_repro(const Violation& violation);

// Writes repro.cu or repro.cpp, and a .bin file for each input. Returns the source's path.
// Prepares the target, so it belongs in a worker. Throws UnsupportedCase if the target gives no source.
std::filesystem::path write_repro(const Case& item, const Violation& violation,
                                  const std::filesystem::path& folder);

}  // namespace ulpfuzz
