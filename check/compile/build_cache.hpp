// A folder of builds that many commands share. An entry never changes, and stays while a process holds it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/files.hpp"

namespace ulpfuzz {

class CacheEntry {
 public:
  // Keeps the entry from being removed. Returns nothing if it has already gone.
  static std::optional<CacheEntry> hold(const std::filesystem::path& folder);

  const std::filesystem::path& folder() const { return folder_; }

 private:
  friend class CacheDraft;
  CacheEntry(std::filesystem::path folder, Descriptor lock)
      : folder_(std::move(folder)), lock_(std::move(lock)) {}

  std::filesystem::path folder_;
  Descriptor lock_;
};

// An entry in the making, which is removed unless it is published.
class CacheDraft {
 public:
  explicit CacheDraft(const std::filesystem::path& cache);
  CacheDraft(const CacheDraft&) = delete;
  CacheDraft& operator=(const CacheDraft&) = delete;
  ~CacheDraft();

  const std::filesystem::path& folder() const { return held_.value().folder(); }

  // If another process has already published that name, returns its entry instead.
  CacheEntry publish(const std::string& name);

 private:
  std::optional<CacheEntry> held_;  // until it is published
};

// Makes the folder if it is missing. Throws EnvironmentError.
std::filesystem::path build_cache_folder();

// Removes the least recently used entries that nobody holds, until the rest are within both bounds.
void trim_build_cache(const std::filesystem::path& cache, Index most_entries = 64,
                      Index most_bytes = Index{1} << 30);

}  // namespace ulpfuzz
