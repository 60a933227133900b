// Making an entry of the known findings from a finding.
#pragma once

#include "fuzz/known/sighting.hpp"

namespace ulpfuzz {

// As text for `with_entries_added`. It covers the finding and its stored hits, and is narrowed to what the
// bug is known to need, and to errors and rates like those that were seen.
std::string entry_text(const Sighting& sighting, const std::string& reason);

}  // namespace ulpfuzz
