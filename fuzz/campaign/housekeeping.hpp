// Keeps a campaign's folder from growing, or filling with litter.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace ulpfuzz {

// By when they were written. One that has gone comes last.
std::vector<std::filesystem::path> latest_first(const std::vector<std::filesystem::path>& files);

// None of these reports a failure: the next checkpoint will, and results matter more than logs.
void append_to_log(const std::filesystem::path& log, std::string_view line);

// Past a few megabytes, its end moves to LOG.1 and it begins again. Its writers may keep it open.
void trim_log(const std::filesystem::path& log);

// Those that a process left when it was killed while writing a file.
void remove_stale_drafts(const std::filesystem::path& folder);

}  // namespace ulpfuzz
