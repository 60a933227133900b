#include "check/compile/build_cache.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "core/error.hpp"
#include "core/process.hpp"

namespace ulpfuzz {
namespace {

// This file's modification time is the entry's last use. A folder without it is not ours, and is left alone.
constexpr const char* kEntryLock = "ulpfuzz.lock";

Descriptor open_entry_lock(const std::filesystem::path& folder, int flags = 0) {
  return Descriptor(open((folder / kEntryLock).c_str(), O_RDWR | O_CLOEXEC | flags, 0666));
}

bool make_writable_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  return !error && access(folder.c_str(), W_OK | X_OK) == 0;
}

// Cached modules are loaded and run, so no other user may be able to write in this folder.
std::filesystem::path private_temporary_folder() {
  const std::filesystem::path folder = std::filesystem::absolute(std::filesystem::temp_directory_path()) /
                                       fmt::format("ulpfuzz-cache-{}", geteuid());
  struct stat status{};
  const bool exists =
      (mkdir(folder.c_str(), 0700) == 0 || errno == EEXIST) && lstat(folder.c_str(), &status) == 0;
  if (!exists || !S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 077) != 0) {
    throw EnvironmentError(
        fmt::format("there is no folder for compiled files: {} is not a private one; set ULPFUZZ_CACHE",
                    folder.string()));
  }
  return folder;
}

Index bytes_under(const std::filesystem::path& folder) {
  Index bytes = 0;
  std::error_code gone;
  for (std::filesystem::recursive_directory_iterator file(folder, gone), end; !gone && file != end;
       file.increment(gone)) {
    struct stat status{};
    if (lstat(file->path().c_str(), &status) == 0) bytes += status.st_size;
  }
  return bytes;
}

// The folder is renamed first, so that no other process finds a half-deleted entry.
void remove_unless_held(const std::filesystem::path& folder) {
  const Descriptor lock = open_entry_lock(folder);
  if (!lock.valid() || flock(lock.get(), LOCK_EX | LOCK_NB) != 0) return;
  const std::filesystem::path renamed = folder.parent_path() / fmt::format("removed-{}", getpid());
  std::error_code error;
  std::filesystem::rename(folder, renamed, error);
  std::filesystem::remove_all(renamed, error);
}

}  // namespace

std::optional<CacheEntry> CacheEntry::hold(const std::filesystem::path& folder) {
  Descriptor lock = open_entry_lock(folder);
  if (!lock.valid()) return std::nullopt;
  // On a file system with no locks this fails, and so does every attempt to remove an entry.
  while (flock(lock.get(), LOCK_SH) != 0 && errno == EINTR) {
  }
  if (utimensat(AT_FDCWD, (folder / kEntryLock).c_str(), nullptr, 0) != 0) return std::nullopt;
  return CacheEntry(folder, std::move(lock));
}

CacheDraft::CacheDraft(const std::filesystem::path& cache) {
  std::string name = cache / "draft-XXXXXX";
  if (mkdtemp(name.data()) != nullptr && open_entry_lock(name, O_CREAT).valid())
    held_ = CacheEntry::hold(name);
  if (!held_) throw EnvironmentError(fmt::format("cannot write in {}: {}", cache.string(), errno_message()));
}

CacheDraft::~CacheDraft() {
  std::error_code ignored;
  if (held_) std::filesystem::remove_all(held_->folder(), ignored);
}

CacheEntry CacheDraft::publish(const std::string& name) {
  const std::filesystem::path place = folder().parent_path() / name;
  std::error_code error;
  std::filesystem::rename(folder(), place, error);
  if (error) {
    if (std::optional<CacheEntry> first = CacheEntry::hold(place)) return std::move(*first);
    std::filesystem::remove_all(place);  // what is left of an entry that somebody cleared
    std::filesystem::rename(folder(), place);
  }
  return {place, std::move(std::exchange(held_, std::nullopt).value().lock_)};
}

std::filesystem::path build_cache_folder() {
  if (const std::string chosen = variable_named("ULPFUZZ_CACHE"); !chosen.empty()) {
    const std::filesystem::path folder = std::filesystem::absolute(chosen) / "modules";
    if (!make_writable_folder(folder))
      throw EnvironmentError(fmt::format("ULPFUZZ_CACHE: cannot write in {}", folder.string()));
    return folder;
  }
  std::filesystem::path home = variable_named("XDG_CACHE_HOME");
  if (!home.is_absolute()) home = std::filesystem::path(variable_named("HOME")) / ".cache";
  const std::filesystem::path folder = home / "ulpfuzz" / "modules";
  return home.is_absolute() && make_writable_folder(folder) ? folder : private_temporary_folder();
}

void trim_build_cache(const std::filesystem::path& cache, Index most_entries, Index most_bytes) {
  std::vector<std::pair<std::filesystem::file_time_type, std::filesystem::path>> dated;
  for (const std::filesystem::path& folder : folder_entries(cache)) {
    std::error_code not_ours;
    const auto used = std::filesystem::last_write_time(folder / kEntryLock, not_ours);
    if (!not_ours) dated.emplace_back(used, folder);
  }
  std::ranges::sort(dated, std::greater<>{});
  Index entries = 0;
  Index bytes = 0;
  for (const auto& [used, folder] : dated) {
    bytes += bytes_under(folder);
    if (++entries > most_entries || bytes > most_bytes) remove_unless_held(folder);
  }
}

}  // namespace ulpfuzz
