#include "check/compile/compiler_flags.hpp"

#include <algorithm>

namespace ulpfuzz {
namespace {

struct PathOption {
  std::string_view name;
  PathFlag::Role role;
};

constexpr PathOption kPathOptions[] = {{"-I", PathFlag::Role::header_folder},
                                       {"--include-path", PathFlag::Role::header_folder},
                                       {"-iquote", PathFlag::Role::header_folder},
                                       {"-isystem", PathFlag::Role::header_folder},
                                       {"--system-include", PathFlag::Role::header_folder},
                                       {"-L", PathFlag::Role::library_folder},
                                       {"--library-path", PathFlag::Role::library_folder},
                                       {"-include", PathFlag::Role::file},
                                       {"--pre-include", PathFlag::Role::file}};

// The word after one of these is its value, even if a file has that name.
constexpr std::string_view kOptionsWithValues[] = {"-D",      "-U", "-l", "-x", "-ccbin", "--compiler-bindir",
                                                   "-Xlinker"};

// The last value of -NAME or --NAME, given after '=' or as the next word.
std::string last_value(const std::vector<std::string>& flags, const std::string& name) {
  std::string value;
  for (std::size_t at = 0; at < flags.size(); ++at) {
    for (const std::string& spelling : {"-" + name, "--" + name}) {
      if (flags[at] == spelling && at + 1 < flags.size()) value = flags[at + 1];
      if (flags[at].starts_with(spelling + "=")) value = flags[at].substr(spelling.size() + 1);
    }
  }
  return value;
}

std::vector<std::string> library_names(const std::vector<std::string>& flags) {
  std::vector<std::string> names;
  for (std::size_t at = 0; at < flags.size(); ++at) {
    const std::string& flag = flags[at];
    if (flag == "-l" || flag == "--library") {
      if (++at < flags.size()) names.push_back(flags[at]);
    } else if (flag.starts_with("-l=") || flag.starts_with("--library=")) {
      names.push_back(flag.substr(flag.find('=') + 1));
    } else if (flag.starts_with("-l")) {
      names.push_back(flag.substr(2));
    }
  }
  return names;
}

}  // namespace

std::vector<PathFlag> path_flags(const std::vector<std::string>& flags, const std::filesystem::path& folder) {
  std::vector<PathFlag> found;
  for (std::size_t at = 0; at < flags.size(); ++at) {
    const std::string& flag = flags[at];
    const auto* option = std::ranges::find_if(
        kPathOptions, [&](const PathOption& each) { return flag.starts_with(each.name); });
    std::error_code unreadable;
    if (option != std::end(kPathOptions) && flag != option->name) {
      const std::size_t start = option->name.size() + (flag[option->name.size()] == '=' ? 1 : 0);
      found.push_back({option->role, at, flag.substr(0, start), folder / flag.substr(start)});
    } else if (option != std::end(kPathOptions) && at + 1 < flags.size()) {
      ++at;
      found.push_back({option->role, at, "", folder / flags[at]});
    } else if (std::ranges::count(kOptionsWithValues, flag) > 0) {
      ++at;
    } else if (!flag.starts_with('-') && std::filesystem::is_regular_file(folder / flag, unreadable)) {
      found.push_back({PathFlag::Role::file, at, "", folder / flag});
    }
  }
  // If the file of an -include is not in `folder`, the compiler looks for it on the include path.
  std::erase_if(found, [](const PathFlag& flag) {
    std::error_code unreadable;
    return flag.role == PathFlag::Role::file && !std::filesystem::exists(flag.path, unreadable);
  });
  return found;
}

std::vector<std::string> with_absolute_paths(std::vector<std::string> flags,
                                             const std::filesystem::path& folder) {
  for (const PathFlag& flag : path_flags(flags, folder))
    flags[flag.word] = flag.prefix + std::filesystem::weakly_canonical(flag.path).string();
  return flags;
}

std::vector<std::filesystem::path> static_libraries(const std::vector<std::string>& flags) {
  std::vector<std::filesystem::path> found;
  for (const PathFlag& folder : path_flags(flags, "/")) {
    if (folder.role != PathFlag::Role::library_folder) continue;
    for (const std::string& name : library_names(flags)) {
      const auto path = folder.path / (name.starts_with(':') ? name.substr(1) : "lib" + name + ".a");
      std::error_code unreadable;
      if (path.extension() == ".a" && std::filesystem::is_regular_file(path, unreadable))
        found.push_back(path);
    }
  }
  return found;
}

bool has_flag(const std::vector<std::string>& flags, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(flags, [&](std::string_view flag) {
    return std::ranges::count(names, flag.substr(0, flag.find('='))) > 0;
  });
}

std::vector<std::string> fast_math_macros(const std::vector<std::string>& flags) {
  const bool is_fast = has_flag(flags, {"--use_fast_math", "-use_fast_math", "-ffast-math", "-Ofast"});
  const std::string flushes = last_value(flags, "ftz");
  std::vector<std::string> macros;
  if (is_fast || last_value(flags, "prec-div") == "false" || last_value(flags, "prec-sqrt") == "false")
    macros.emplace_back("-DULPFUZZ_APPROXIMATE");
  if (flushes.empty() ? is_fast : flushes == "true") macros.emplace_back("-DULPFUZZ_FLUSH_TO_ZERO");
  return macros;
}

}  // namespace ulpfuzz
