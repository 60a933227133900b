// Failures that a search saw, and could not show again.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

namespace ulpfuzz {

// `Summary::unconfirmed` lists groups, and also workers that died outside any target's code. Those begin so.
constexpr std::string_view kWorkerEnded = "a worker ended";

// Whether an entry of `Summary::unconfirmed` is a defect of its target that no known finding covers.
bool is_unconfirmed_defect(std::string_view entry);

// A missed deadline is not counted as a defect, since a busy machine can cause one. Nor is it a pass: a
// deadlock that needs a rare order of threads looks the same.
bool is_unconfirmed_hang(std::string_view entry);

// Nothing if the campaign's folder holds no hit of the group.
std::optional<std::filesystem::path> latest_hit(const std::filesystem::path& folder,
                                                const std::string& group);

// One stored hit for each unconfirmed defect of the folder's latest run, unless that run has confirmed a
// defect of the same target. Empty if the folder is not a campaign's.
std::vector<std::filesystem::path> unconfirmed_hits(const std::filesystem::path& folder);

}  // namespace ulpfuzz
