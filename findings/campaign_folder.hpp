// Where things lie in a campaign's folder, and what keeps it from growing without a bound.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace ulpfuzz {

// Holds the findings/ and repros/ that duplicate another run's. A later merge may restore them.
constexpr const char* kDuplicatesFolder = "duplicates";

// A folder inside hits/.
constexpr const char* kExtremeHitsFolder = "extremes";

// Where a campaign keeps the extreme hits of a finding, which is given by its file's name.
inline std::filesystem::path extreme_hits_folder(const std::filesystem::path& campaign,
                                                 const std::filesystem::path& finding) {
  return campaign / "hits" / kExtremeHitsFolder / finding.stem();
}

// Throws EnvironmentError if the disk is full, and InputError for any other failure.
void make_output_folder(const std::filesystem::path& folder);

// Both are empty if the folder cannot be read. Only the shards are sorted.
std::vector<std::filesystem::path> json_files_of(const std::filesystem::path& folder);
std::vector<std::filesystem::path> shard_folders(const std::filesystem::path& folder);

// Sorts by modification time. A file that no longer exists comes last.
std::vector<std::filesystem::path> latest_first(const std::vector<std::filesystem::path>& files);

// The next three ignore errors. A full disk is reported by the next checkpoint, and must not end a run here.
void append_to_log(const std::filesystem::path& log, std::string_view line);

// Empties a log of over a few megabytes, and saves its last part as LOG.1. Its writers may keep it open.
void trim_log(const std::filesystem::path& log);

// Removes the temporary files that a process left when it was killed while writing.
void remove_stale_drafts(const std::filesystem::path& folder);

}  // namespace ulpfuzz
