// Failures that a search saw, and could not show again.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace ulpfuzz {

// How an entry of `Summary::unconfirmed` begins if it is no group, but a death outside any target's code.
constexpr std::string_view kWorkerEnded = "a worker ended";

// Whether that entry is a defect of its target, and no known one.
bool is_unconfirmed_defect(std::string_view entry);

// A missed deadline is not, since a busy machine is enough for it. But neither is it a pass: a deadlock that
// needs a rare order of threads looks the same.
bool is_unconfirmed_hang(std::string_view entry);

// A stored hit of each such group of the folder's latest run, unless that run has confirmed a defect of the
// same target. None if the folder is no campaign's.
std::vector<std::filesystem::path> unconfirmed_hits(const std::filesystem::path& folder);

}  // namespace ulpfuzz
