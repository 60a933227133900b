#pragma once

#include "cli/commands.hpp"
#include "core/case.hpp"

namespace ulpfuzz::cli {

struct CheckFlags {
  std::string target;
  std::vector<std::string> dims;
  std::vector<std::string> attributes;
  std::vector<std::string> options;
  std::vector<std::string> dtypes;
  std::vector<std::string> values;
  std::vector<std::string> layouts;
  std::vector<std::string> omitted;
  Typed seed;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Typed axes;
  std::vector<std::string> in_place;

  Flags declare(CommonFlags& common);
};

// The flags are turned into the JSON of a Case, so that flags and files follow the same rules.
Case case_from_flags(const CheckFlags& flags);

// The files given with --output, by operand. If there are any, `flags.target` may name an op.
std::vector<Setting<FileValues>> outputs_from_flags(const CheckFlags& flags);

}  // namespace ulpfuzz::cli
