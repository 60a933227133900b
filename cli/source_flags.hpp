// The flags for targets in users' files, which every command that runs targets has.
#pragma once

#include "cli/commands.hpp"

namespace ulpfuzz::cli {

class SourceFlags {
 public:
  // Those that go with a command's own flags.
  Flags declare(const Flags& own);

  void apply() const;

 private:
  std::vector<std::string> compiler_flags_;
  std::vector<std::string> files_;
};

}  // namespace ulpfuzz::cli
