#pragma once

#include <string>

#include "core/files.hpp"
#include "kernels/runtime/shared_library.hpp"
#include "tests/support/command.hpp"

namespace ulpfuzz::test {

// A file under share/ulpfuzz/examples, as a word of a shell command.
inline std::string example_word(const std::string& name) {
  return shell_word(
      (private_folder().parent_path().parent_path() / "share/ulpfuzz/examples" / name).string());
}

// With a cache of builds in the scratch folder, and not in the tester's home.
inline Ran with_own_cache(const Scratch& scratch, const std::string& command) {
  return scratch.shell("export ULPFUZZ_CACHE=\"$PWD/cache\"; " + command);
}

}  // namespace ulpfuzz::test
