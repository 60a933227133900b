// What a user's compiler flags say.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace ulpfuzz {

// A flag that names a file or a folder, as one word or two.
struct PathFlag {
  enum class Role { header_folder, library_folder, file };

  Role role;
  std::size_t word;    // the index of the word that holds the path
  std::string prefix;  // the part of that word before the path
  std::filesystem::path path;
};

// Relative paths are resolved against `folder`.
std::vector<PathFlag> path_flags(const std::vector<std::string>& flags, const std::filesystem::path& folder);

std::vector<std::string> with_absolute_paths(std::vector<std::string> flags,
                                             const std::filesystem::path& folder);

// The archives in the -L folders that -l may mean. The paths of the flags must be absolute.
std::vector<std::filesystem::path> static_libraries(const std::vector<std::string>& flags);

// Whether one of these flags is given, alone or with "=VALUE".
bool has_flag(const std::vector<std::string>& flags, std::initializer_list<std::string_view> names);

// The macros by which ulpfuzz/kernel.hpp learns that the flags ask for fast math.
std::vector<std::string> fast_math_macros(const std::vector<std::string>& flags);

}  // namespace ulpfuzz
