#include "fuzz/job/corpus_folder.hpp"

#include <fmt/core.h>

#include "core/clock.hpp"
#include "core/error.hpp"
#include "core/files.hpp"
#include "findings/campaign_folder.hpp"

namespace ulpfuzz {
namespace {

namespace fs = std::filesystem;

constexpr double kSecondsBetweenCorpusLooks = 30;
constexpr Index kLongestStoredInput = 4096;  // libFuzzer's

std::string corpus_name(const std::string& target, std::string_view text) {
  return fmt::format("{}@{:016x}.json", target, hash_text(text));
}

// Empty unless `corpus_name` gave the name.
std::string target_in_name(const std::string& name) {
  constexpr std::size_t kSuffixLength = std::string_view("@0123456789abcdef.json").size();
  if (name.size() <= kSuffixLength || !name.ends_with(".json")) return "";
  const std::size_t at = name.size() - kSuffixLength;
  const bool is_hash =
      name[at] == '@' && name.find_first_not_of("0123456789abcdef", at + 1) == name.rfind('.');
  return is_hash ? name.substr(0, at) : "";
}

// In order of name, so that a seed repeats.
std::vector<fs::path> corpus_files(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator each(folder, error), end; !error && each != end;
       each.increment(error)) {
    std::error_code gone;
    if (each->is_regular_file(gone) && !each->path().filename().string().starts_with('.'))
      files.push_back(each->path());
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace

std::vector<fs::path> given_corpus_files(const fs::path& folder) {
  std::vector<fs::path> files = corpus_files(folder);
  std::erase_if(files, [](const fs::path& file) { return !target_in_name(file.filename()).empty(); });
  return files;
}

FeatureSet stored_features(const fs::path& folder) {
  const auto is_stored_case = [](const fs::path& file) { return !target_in_name(file.filename()).empty(); };
  try {
    // A folder that has been emptied must fill again.
    if (std::ranges::none_of(corpus_files(folder), is_stored_case)) return {};
    return FeatureSet(read_file(folder / ".features", std::ssize(FeatureSet().text())));
  } catch (const InputError&) {
    return {};
  }
}

void store_features(const fs::path& folder, FeatureSet features) {
  const FeatureSet before = stored_features(folder);
  features.merge(before.text());
  if (features.text() != before.text()) write_file_atomically(folder / ".features", features.text());
}

CorpusWriter::CorpusWriter(fs::path folder) : folder_(std::move(folder)) {
  make_output_folder(folder_);
  look_again();
}

void CorpusWriter::look_again() {
  files_.clear();
  for (const fs::path& file : latest_first(corpus_files(folder_))) {
    const std::string target = target_in_name(file.filename());
    if (!target.empty() && file.parent_path() == (folder_ / "").parent_path())
      files_[target].push_front(file);
  }
}

void CorpusWriter::write(const Entry& entry) {
  std::deque<fs::path>& files = files_[entry.target];
  const fs::path file = folder_ / corpus_name(entry.target, entry.text);
  if (std::ranges::count(files, file) > 0) return;
  write_file_atomically(file, entry.text);
  files.push_back(file);
  for (std::error_code gone; files.size() > kMostCorpusFilesPerTarget; files.pop_front())
    fs::remove(files.front(), gone);
}

CorpusReader::CorpusReader(fs::path folder, std::uint64_t seed) : folder_(std::move(folder)), random_(seed) {
  look_again();
}

void CorpusReader::look_again() {
  next_look_ = monotonic_seconds() + kSecondsBetweenCorpusLooks;
  for (const fs::path& file : corpus_files(folder_)) {
    const std::string target = target_in_name(file.filename());
    if (target.empty() || waiting_[target].size() >= kMostCorpusFilesPerTarget) continue;
    if (known_.insert(file.filename()).second) add(target, file);
  }
}

void CorpusReader::pass_over(const std::string& target, std::string_view text) {
  known_.insert(corpus_name(target, text));
}

std::string CorpusReader::take(const std::string& target) {
  if (monotonic_seconds() >= next_look_) look_again();
  std::vector<fs::path>& files = waiting_[target];
  if (files.empty() || random_.chance(0.5)) return "";
  std::swap(files[random_.between(0, std::ssize(files) - 1)], files.back());
  const fs::path file = std::move(files.back());
  files.pop_back();
  try {
    return read_file(file, kLongestStoredInput);
  } catch (const InputError&) {
    return "";  // it has made way for a newer one
  }
}

}  // namespace ulpfuzz
