// The flags for targets in users' files, which every command that runs targets has.
#pragma once

#include "cli/commands.hpp"

namespace ulpfuzz::cli {

class SourceFlags {
 public:
  // The flags to add to a command with these flags of its own: none, unless it runs targets.
  Flags declare(const Flags& own);

  void apply() const;

 private:
  std::vector<std::string> compiler_flags_;
  std::vector<std::string> files_;
};

}  // namespace ulpfuzz::cli
