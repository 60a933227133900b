// Making an entry of the known findings from a finding.
#pragma once

#include "findings/known/known_file.hpp"

namespace ulpfuzz {

// An entry is for one target, and the hits of a pipeline's finding may be the faults of several stages.
std::vector<FindingFacts> split_by_stage(const FindingFacts& failure);

// As text for `with_entries_added`. It covers the finding and its stored hits, and is narrowed to what the
// bug is known to need, and to errors and rates like those that were seen.
std::string entry_text(const FindingFacts& failure, const std::string& reason);

// Reads such a text. An InputError names the finding's file.
KnownFinding parse_entry(const FindingFacts& failure, const std::string& text);

}  // namespace ulpfuzz
