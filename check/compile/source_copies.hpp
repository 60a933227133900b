// Copies of a user's file and of the files that it needs. The module is compiled from these, so that later
// edits do not reach it, and a repro can carry them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "check/compile/toolchain.hpp"

namespace ulpfuzz {

// The folders of the user's files and of ulpfuzz's headers, in a build and in a repro.
constexpr const char* kCopiedSources = "repro_source";
constexpr const char* kCopiedHeaders = "repro_include";

struct BuildInput {
  std::filesystem::path path;
  std::uint64_t hash;
};

// 0 if it cannot be read.
std::uint64_t hash_of_file(const std::filesystem::path& path);

// ulpfuzz's public headers. Throws EnvironmentError if they are missing.
std::vector<std::filesystem::path> api_headers();
void copy_api_headers(const std::filesystem::path& folder);

class SourceCopies {
 public:
  // The paths in `flags` are absolute. Throws InputError if the compiler cannot find a header.
  SourceCopies(const std::filesystem::path& file, const std::string& text, const Toolchain& toolchain,
               const Words& flags, std::filesystem::path folder);

  // The file, and then the flags, with the copies' paths relative to the folder.
  const Words& arguments() const { return arguments_; }

  // All else that the compiler reads, copied or not, but for the system's headers.
  const std::vector<BuildInput>& inputs() const { return inputs_; }

  // Throws InputError with the compiler's message, in which the copies have their originals' names.
  [[noreturn]] void refuse(const ProgramRun& compilation) const;
  std::string with_original_names(std::string message) const;

 private:
  std::vector<std::filesystem::path> ask_compiler(const std::string& text, const Words& flags);
  std::filesystem::path place_of(const std::filesystem::path& original) const;

  std::filesystem::path file_;
  const Toolchain& toolchain_;
  std::filesystem::path folder_;
  std::filesystem::path root_;  // the deepest folder that holds all the originals
  std::vector<std::pair<std::string, std::string>> original_names_;
  Words arguments_;
  std::vector<BuildInput> inputs_;
};

}  // namespace ulpfuzz
