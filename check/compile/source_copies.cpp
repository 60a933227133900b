#include "check/compile/source_copies.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "check/compile/build_text.hpp"
#include "check/compile/compiler_flags.hpp"
#include "core/files.hpp"
#include "core/json.hpp"
#include "core/names.hpp"
#include "core/random.hpp"
#include "kernels/runtime/shared_library.hpp"

namespace ulpfuzz {
namespace {

namespace fs = std::filesystem;

constexpr Index kLargestBuildInput = Index{2} << 30;
constexpr std::size_t kLongestCompilerMessage = 12'000;

// nvcc passes paths through a shell and splits them at commas, so risky characters are replaced.
std::string fit_for_a_compiler(std::string path) {
  const auto is_unfit = [](char letter) {
    return static_cast<unsigned char>(letter) < ' ' ||
           std::string_view("\"$`\\,").find(letter) != std::string_view::npos;
  };
  std::ranges::replace_if(path, is_unfit, '_');
  return path;
}

// The compiler knows a language by its ending, in lower case.
fs::path name_to_compile(const fs::path& file) {
  return fit_for_a_compiler(file.stem().string() + folded(file.extension().string()));
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

// Whether the flag names an installed toolkit or library. Those are used in place, and not copied.
bool is_installed(const PathFlag& flag, const Words& flags) {
  const std::string& option = flag.prefix.empty() && flag.word > 0 ? flags[flag.word - 1] : flag.prefix;
  std::error_code unreadable;
  return option.starts_with("-isystem") || option.starts_with("--system-include") ||
         flag.role == PathFlag::Role::library_folder ||
         fs::exists(flag.path / "cuda_runtime.h", unreadable) ||
         (flag.path.filename().string() + ".").find(".so.") != std::string::npos;
}

}  // namespace

std::uint64_t hash_of_file(const fs::path& path) {
  try {
    return hash_text(read_file(path, kLargestBuildInput), 1);
  } catch (const InputError&) {
    return 0;
  }
}

std::vector<fs::path> api_headers() {
  const fs::path folder = private_folder().parent_path().parent_path() / "include" / "ulpfuzz";
  std::vector<fs::path> headers = folder_entries(folder);
  if (headers.empty()) throw EnvironmentError("cannot find ulpfuzz's headers in " + folder.string());
  return headers;
}

void copy_api_headers(const fs::path& folder) {
  for (const fs::path& header : api_headers())
    write_file_atomically(folder / kCopiedHeaders / "ulpfuzz" / header.filename(),
                          read_file(header, kLargestBuildInput));
}

SourceCopies::SourceCopies(const fs::path& file, const std::string& text, const Toolchain& toolchain,
                           const Words& flags, fs::path folder)
    : file_(file), toolchain_(toolchain), folder_(std::move(folder)), root_(file.parent_path()) {
  copy_api_headers(folder_);
  // Maps each normalised path to the path that the compiler read, which may go through a symbolic link.
  std::map<fs::path, fs::path> copied;
  std::vector<PathFlag> named = path_flags(flags, "/");
  std::set<fs::path> read;
  for (const PathFlag& flag : named) {
    if (flag.role == PathFlag::Role::file) read.insert(flag.path);
  }
  std::erase_if(named, [&](const PathFlag& flag) { return is_installed(flag, flags); });
  std::set<fs::path> searched{file.parent_path()};
  for (const PathFlag& flag : named)
    searched.insert(flag.role == PathFlag::Role::file ? flag.path.parent_path() : flag.path);
  std::ranges::copy(ask_compiler(text, flags), std::inserter(read, read.end()));

  const auto widen_root = [&](const fs::path& path) {
    while (!lies_in(path, root_)) root_ = root_.parent_path();
  };
  std::set<fs::path> used;
  for (const fs::path& path : read) {
    const bool is_library = (path.filename().string() + ".").find(".so.") != std::string::npos;
    bool is_users = false;
    for (const fs::path& place : searched) {
      if (is_library || !lies_in(path, place)) continue;
      is_users = true;
      used.insert(place);
      widen_root(place);
      widen_root(path.lexically_normal());
    }
    if (is_users) {
      copied[path.lexically_normal()] = path;
    } else {
      inputs_.push_back({path, hash_of_file(path)});
    }
  }

  for (const fs::path& path : static_libraries(flags)) inputs_.push_back({path, hash_of_file(path)});

  for (const auto& [name, path] : copied) {
    const std::string content =
        within(path.string(), [&, &from = path] { return read_file(from, kLargestBuildInput); });
    inputs_.push_back({path, hash_text(content, 1)});
    write_file_atomically(folder_ / place_of(name), content);
  }
  const fs::path main = place_of(file.parent_path() / name_to_compile(file));
  write_file_atomically(folder_ / main, text);
  arguments_ = flags;
  for (const PathFlag& flag : named) {
    const bool is_copied = flag.role == PathFlag::Role::file || used.contains(flag.path);
    if (is_copied && flag.role == PathFlag::Role::header_folder)
      fs::create_directories(folder_ / place_of(flag.path));
    // A folder that supplies no header is not copied, but its name could still upset nvcc.
    arguments_[flag.word] =
        flag.prefix + (is_copied ? place_of(flag.path).string() : fit_for_a_compiler(flag.path));
  }
  arguments_.insert(arguments_.begin(), {std::string("-I") + kCopiedHeaders, main});
  original_names_ = {{main, file}, {std::string(kCopiedSources) + "/", (root_ / "").string()}};
}

// Lists the files that the compiler reads. It reaches the user's folders through links with safe names.
std::vector<fs::path> SourceCopies::ask_compiler(const std::string& text, const Words& flags) {
  const fs::path scratch = "scan";
  const fs::path main = scratch / "main" / name_to_compile(file_);
  write_file_atomically(folder_ / main, text);
  original_names_ = {{main, file_}};
  const auto link_to = [&](const fs::path& place) {
    const fs::path link = scratch / std::to_string(original_names_.size());
    fs::create_directory_symlink(place, folder_ / link);
    original_names_.emplace_back(link / "", place / "");
    return link;
  };
  Words command{"-MM", std::string("-I") + kCopiedHeaders, main};
  Words linked = flags;
  for (const PathFlag& flag : path_flags(flags, "/")) {
    if (is_installed(flag, flags)) continue;
    linked[flag.word] = flag.prefix + (flag.role == PathFlag::Role::file
                                           ? link_to(flag.path.parent_path()) / flag.path.filename()
                                           : link_to(flag.path))
                                          .string();
  }
  for (const Words& more :
       {toolchain_.flags_to_look_for_quoted_headers_in(link_to(file_.parent_path())), linked})
    command.insert(command.end(), more.begin(), more.end());
  const ProgramRun scan = toolchain_.run(command, folder_);
  fs::remove_all(folder_ / scratch);
  if (!scan.succeeded()) refuse(scan);

  std::vector<fs::path> paths;
  for (const std::string& name : files_in_rules(scan.out)) {
    const fs::path path = with_original_names(name);
    if (path.is_absolute() && path != file_) paths.push_back(path);
  }
  return paths;
}

fs::path SourceCopies::place_of(const fs::path& original) const {
  return (kCopiedSources / fs::path(fit_for_a_compiler(original.lexically_relative(root_))))
      .lexically_normal();
}

std::string SourceCopies::with_original_names(std::string message) const {
  for (std::size_t at = 0; at < message.size(); ++at) {
    if (at > 0 && std::string_view(" \n\"(").find(message[at - 1]) == std::string_view::npos) continue;
    const auto name = std::ranges::find_if(original_names_, [&](const auto& each) {
      return std::string_view(message).substr(at).starts_with(each.first);
    });
    if (name == original_names_.end()) continue;
    message.replace(at, name->first.size(), name->second);
    at += name->second.size() - 1;
  }
  return message;
}

void SourceCopies::refuse(const ProgramRun& compilation) const {
  if (compilation.signal != 0)
    throw EnvironmentError(
        fmt::format("cannot compile {}: {} {}", file_.string(), toolchain_.name(), compilation.ending()));
  std::string message = with_original_names(std::string(trimmed(compilation.err)));
  if (message.size() > kLongestCompilerMessage)
    message = message.substr(0, message.rfind('\n', kLongestCompilerMessage)) + "\n...";
  if (message.find("undefined reference") != std::string::npos)
    message += "\nName what it needs in a comment, such as // ulpfuzz-flags: helpers.cpp -lcublas";
  throw InputError(fmt::format("{} cannot compile it:\n{}", toolchain_.name(), message));
}

}  // namespace ulpfuzz
