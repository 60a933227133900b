#include "core/private_folder.hpp"

#include <dlfcn.h>

#include "core/error.hpp"

namespace ulpfuzz {

const std::filesystem::path& private_folder() {
  static const std::filesystem::path folder = [] {
    static const char marker = 0;
    Dl_info self{};
    if (dladdr(&marker, &self) == 0) throw EnvironmentError("cannot tell where ulpfuzz is installed");
    return std::filesystem::canonical(self.dli_fname).parent_path();
  }();
  return folder;
}

}  // namespace ulpfuzz
