#include "findings/folder_lock.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include "core/error.hpp"
#include "findings/campaign_folder.hpp"

namespace ulpfuzz {
namespace {

namespace fs = std::filesystem;

// Locks on byte ranges, since those also hold between the machines of a network filesystem.
struct flock lock_range(std::optional<std::uint64_t> seed) {
  constexpr std::uint64_t kOffsets = (std::uint64_t{1} << 31) - 1;
  return {.l_type = F_WRLCK,
          .l_whence = SEEK_SET,
          .l_start = seed ? static_cast<off_t>(*seed % kOffsets) : 0,
          .l_len = seed ? 1 : 0};
}

}  // namespace

FolderLock::FolderLock(const fs::path& folder, std::optional<std::uint64_t> seed) {
  make_output_folder(folder);
  file_ = Descriptor(open((folder / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file_.valid())
    throw EnvironmentError(fmt::format("cannot write in {}: {}", folder.string(), errno_message()));
  struct flock range = lock_range(seed);
  // Any other error is that of a filesystem with no locks, where there is nothing more to be done.
  if (fcntl(file_.get(), F_OFD_SETLK, &range) == 0 || (errno != EAGAIN && errno != EACCES)) return;
  throw InputError(fmt::format("{} is in use by another ulpfuzz{}; wait for it, or choose another --out",
                               folder.string(), seed ? fmt::format(" with seed {}", *seed) : ""));
}

bool FolderLock::is_running(const fs::path& folder, std::uint64_t seed) {
  const Descriptor file(open((folder / ".lock").c_str(), O_RDONLY | O_CLOEXEC));
  struct flock range = lock_range(seed);
  return file.valid() && fcntl(file.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

}  // namespace ulpfuzz
