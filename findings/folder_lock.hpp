// Keeps two writers from the same files. The lock ends with its process, however that ends.
#pragma once

#include <optional>

#include "core/files.hpp"

namespace ulpfuzz {

// Both make the folder if it is missing, and throw InputError if what they ask for is in use.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);

  // Locks only the run with this seed. Runs with other seeds write other files, and may go on beside it.
  FolderLock(const std::filesystem::path& folder, std::uint64_t seed);

  static bool is_running(const std::filesystem::path& folder, std::uint64_t seed);

 private:
  Descriptor file_;
};

}  // namespace ulpfuzz
