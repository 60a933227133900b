// A folder of the cases that reached something new. Any number of campaigns may share one.
#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/random.hpp"
#include "fuzz/search/feature_set.hpp"

namespace ulpfuzz {

constexpr std::size_t kMostCorpusFilesPerTarget = 128;

// Files that no campaign named: a person's, or libFuzzer's. They are run first, and never removed.
std::vector<std::filesystem::path> given_corpus_files(const std::filesystem::path& folder);

// The features that the folder's cases have reached. Without them, a new run would take ordinary cases for
// new ones, and push out the rare ones. Storing adds to what is there, and throws EnvironmentError.
FeatureSet stored_features(const std::filesystem::path& folder);
void store_features(const std::filesystem::path& folder, FeatureSet features);

// The supervisor's side. Cases wait in memory, so that a slow disk does not hold up the search.
class CorpusWriter {
 public:
  explicit CorpusWriter(std::filesystem::path folder);

  struct Entry {
    std::string target;
    std::string text;
  };

  // If the target has too many files, its oldest is removed. Throws EnvironmentError.
  void write(const Entry& entry);

  // Takes in what other campaigns have added.
  void look_again();

 private:
  std::filesystem::path folder_;
  std::map<std::string, std::deque<std::filesystem::path>> files_;  // the oldest first
};

// A worker's side. It reads a file only when the search asks for one, so a restart costs no time for them.
class CorpusReader {
 public:
  CorpusReader(std::filesystem::path folder, std::uint64_t seed);

  // Half of the time, returns a stored case of the target that this worker has not had. Otherwise empty.
  std::string take(const std::string& target);

  // `pass_over` keeps `take` from returning a case that this worker found itself. `add` offers one more.
  void pass_over(const std::string& target, std::string_view text);
  void add(const std::string& target, const std::filesystem::path& file) { waiting_[target].push_back(file); }

 private:
  void look_again();

  std::filesystem::path folder_;
  Random random_;
  double next_look_ = 0;
  std::set<std::string> known_;
  std::map<std::string, std::vector<std::filesystem::path>> waiting_;
};

}  // namespace ulpfuzz
