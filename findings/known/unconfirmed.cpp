#include "findings/known/unconfirmed.hpp"

#include <algorithm>

#include "findings/campaign_folder.hpp"
#include "findings/known/known_file.hpp"
#include "findings/summary/summary.hpp"

namespace ulpfuzz {
namespace {

bool has_ending(std::string_view entry, std::string_view ending) {
  return (is_outside_group(entry) ? entry.substr(0, entry.rfind('.')) : entry).ends_with(ending);
}

}  // namespace

bool is_unconfirmed_hang(std::string_view entry) { return has_ending(entry, ".hang.deadline"); }

bool is_unconfirmed_defect(std::string_view entry) {
  return !entry.starts_with(kWorkerEnded) && !is_known_group(entry) && !has_ending(entry, ".hazard") &&
         !is_unconfirmed_hang(entry);
}

std::optional<std::filesystem::path> latest_hit(const std::filesystem::path& folder,
                                                const std::string& group) {
  const auto files = json_files_of(folder / "hits" / std::filesystem::path(group).filename());
  return files.empty() ? std::nullopt : std::optional(latest_first(files).front());
}

std::vector<std::filesystem::path> unconfirmed_hits(const std::filesystem::path& folder) {
  std::error_code unreadable;
  if (!std::filesystem::is_directory(folder / "hits", unreadable)) return {};
  const std::vector<std::filesystem::path> runs = latest_first(summary_files(folder));
  if (runs.empty()) return {};
  const Summary run = read_summary(runs.front());
  std::vector<std::filesystem::path> hits;
  for (const std::string& group : run.unconfirmed) {
    const auto stands_for_it = [&](const FindingSummary& finding) {
      return finding.violation.severity == Severity::defect && group.starts_with(finding.target + ".");
    };
    if (!is_unconfirmed_defect(group) || std::ranges::any_of(run.findings, stands_for_it)) continue;
    if (const auto hit = latest_hit(folder, group)) hits.push_back(*hit);
  }
  return hits;
}

}  // namespace ulpfuzz
