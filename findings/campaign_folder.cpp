#include "findings/campaign_folder.hpp"

#include <algorithm>
#include <fstream>

#include "core/error.hpp"

namespace ulpfuzz {
namespace {

// Whether write_file_atomically made this temporary name. The test is strict, so no user's file matches.
bool is_draft_name(std::string_view name) {
  constexpr std::string_view kPrefix = ".draft-";
  return name.starts_with(kPrefix) &&
         name.find_first_not_of("0123456789abcdef-", kPrefix.size()) == std::string_view::npos &&
         std::ranges::count(name, '-') == 3 && name.rfind('-') - name.find('-', kPrefix.size()) == 9;
}

}  // namespace

std::vector<std::filesystem::path> latest_first(const std::vector<std::filesystem::path>& files) {
  std::vector<std::pair<std::filesystem::file_time_type, std::filesystem::path>> dated;
  std::error_code gone;
  for (const std::filesystem::path& file : files) dated.emplace_back(last_write_time(file, gone), file);
  std::ranges::sort(dated, std::greater<>{});
  std::vector<std::filesystem::path> sorted;
  for (auto& [time, file] : dated) sorted.push_back(std::move(file));
  return sorted;
}

void append_to_log(const std::filesystem::path& log, std::string_view line) {
  std::ofstream(log, std::ios::app) << std::string(line) + "\n";
}

void trim_log(const std::filesystem::path& log) {
  constexpr std::uintmax_t kLongestLog = 4 << 20;
  constexpr std::streamsize kEndKept = 1 << 20;
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(log, error);
  if (error || size <= kLongestLog) return;
  std::string end(kEndKept, '\0');
  std::ifstream(log).seekg(-kEndKept, std::ios::end).read(end.data(), kEndKept);
  std::filesystem::resize_file(log, 0, error);
  std::ofstream(log.string() + ".1") << end;
}

void remove_stale_drafts(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  // A younger one may be another process's, and about to be renamed.
  const auto stale = fs::file_time_type::clock::now() - std::chrono::minutes(1);
  std::error_code error;
  for (fs::recursive_directory_iterator each(folder, error), end; !error && each != end;
       each.increment(error)) {
    const std::string name = each->path().filename();
    // The user's own folders may lie beside ours.
    if (each.depth() == 0 && name != "findings" && name != "hits" && name != "corpus" && name != "repros")
      each.disable_recursion_pending();
    std::error_code gone;
    if (is_draft_name(name) && each->is_regular_file(gone) && each->last_write_time(gone) < stale)
      fs::remove(each->path(), gone);
  }
}

void make_output_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  const std::string refusal = "cannot make the folder " + folder.string() + ": " + error.message();
  if (error == std::errc::no_space_on_device) throw EnvironmentError(refusal);
  if (error) throw InputError(refusal);
}

std::vector<std::filesystem::path> json_files_of(const std::filesystem::path& folder) {
  std::error_code error;
  std::vector<std::filesystem::path> files(std::filesystem::directory_iterator(folder, error), {});
  std::erase_if(files, [](const std::filesystem::path& file) { return file.extension() != ".json"; });
  return files;
}

std::vector<std::filesystem::path> shard_folders(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> shards;
  std::error_code error;
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(folder, error)) {
    if (entry.path().filename().string().starts_with("shard-") && entry.is_directory(error))
      shards.push_back(entry.path());
  }
  std::ranges::sort(shards);
  return shards;
}

}  // namespace ulpfuzz
