// Keeps two writers from the same files. The lock ends with its process, however that ends.
#pragma once

#include <optional>

#include "core/files.hpp"

namespace ulpfuzz {

class FolderLock {
 public:
  // Makes the folder if it is missing, and throws InputError if it is in use. With a seed it locks only that
  // run. Runs with other seeds write other files, and may go on beside it.
  explicit FolderLock(const std::filesystem::path& folder, std::optional<std::uint64_t> seed = {});

  static bool is_running(const std::filesystem::path& folder, std::uint64_t seed);

 private:
  Descriptor file_;
};

}  // namespace ulpfuzz
