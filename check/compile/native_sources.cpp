#include "check/compile/native_sources.hpp"

#include <fmt/format.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <list>
#include <mutex>
#include <set>

#include "check/compile/source_copies.hpp"
#include "check/compile/trial_load.hpp"
#include "core/json.hpp"
#include "kernels/runtime/sources.hpp"
#include "kernels/runtime/stored_flags.hpp"
#include "kernels/runtime/supervisor_builds.hpp"

namespace ulpfuzz {
namespace {

// Every worker hashes the linked libraries, so a very large one is identified by its size alone.
constexpr std::uintmax_t kLargestHashedLibrary = 32 << 20;

struct LoadedBuild {
  std::string key;
  ModuleBuild build;
  const ulpfuzz_target* const* targets;
  std::string libraries;
};

std::mutex loaded_builds_mutex;

std::list<LoadedBuild>& loaded_builds() {
  static std::list<LoadedBuild> builds;
  return builds;
}

std::optional<ModuleBuild> build_of_supervisor(const TargetSource& source) {
  const std::filesystem::path folder = folder_of_supervisors_build(source);
  if (folder.empty()) return std::nullopt;
  if (std::optional<CacheEntry> entry = CacheEntry::hold(folder)) return ModuleBuild(std::move(*entry));
  ModuleBuild again = build_module(source);
  if (again.id() == folder.filename()) return again;
  throw EnvironmentError(fmt::format("{} has changed, and its earlier build has gone from {}", source.file,
                                     folder.parent_path().string()));
}

// What a module prints as it is loaded must not get into the results.
std::vector<Target> load_module_aside(const std::filesystem::path& module) {
  const auto redirect_stdout = [](int to) {
    return std::fflush(stdout) == 0 && dup2(to, STDOUT_FILENO) >= 0;
  };
  const Descriptor results(dup(STDOUT_FILENO));
  if (!results.valid() || !redirect_stdout(STDERR_FILENO)) return load_module(module);
  const std::shared_ptr<void> restore(nullptr, [&](void* /*nothing*/) { redirect_stdout(results.get()); });
  return load_module(module);
}

// The loaded libraries, without the system's, which differ from machine to machine.
std::set<std::string> own_shared_libraries() {
  std::set<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* found) {
        const std::string_view path = library->dlpi_name;
        const bool is_systems =
            path.starts_with("/lib") || path.starts_with("/usr/lib") || path.starts_with("/usr/local/cuda");
        if (!is_systems) static_cast<std::set<std::string>*>(found)->emplace(path);
        return 0;
      },
      &paths);
  return paths;
}

// The kernel may be in a library that the module links, which can be mended while the module stays the same.
std::string describe_linked_libraries(const std::set<std::string>& loaded_before) {
  std::string text;
  for (const std::filesystem::path library : own_shared_libraries()) {
    std::error_code unreadable;
    const std::uintmax_t size = std::filesystem::file_size(library, unreadable);
    if (unreadable || loaded_before.contains(library)) continue;
    const std::uint64_t hash = size <= kLargestHashedLibrary ? hash_of_file(library) : mix(size);
    text += fmt::format(", {} {:012x}", library.filename().string(), hash >> 16);
  }
  return text;
}

std::vector<Target> load_native_file(const TargetSource& source) {
  if (std::ranges::any_of(source.flags,
                          [](const std::string& flag) { return flag.starts_with(kReferenceFlag); }))
    throw InputError("--reference takes a solution in Python, and not " + source.file);
  std::optional<ModuleBuild> build = build_of_supervisor(source);
  if (!build) {
    refuse_untrusted_flags(source.flags, given_compiler_flags());
    build = build_module(source);
    load_on_trial(build->module_for(source.file));
  }
  const std::filesystem::path file = build->module_for(source.file);
  std::set<std::string> loaded_before = own_shared_libraries();
  loaded_before.insert(file);
  std::vector<Target> targets = load_module_aside(file);

  // Findings name the build, and a campaign resumes only with the same one.
  const ulpfuzz_module& module = targets.at(0).module;
  const std::string_view theirs = module.libraries != nullptr ? module.libraries : "";
  std::string libraries = fmt::format("{}{}{} build {}{}", theirs, theirs.empty() ? "" : ", ",
                                      std::filesystem::path(source.file).filename().string(), build->id(),
                                      describe_linked_libraries(loaded_before));
  const std::scoped_lock lock(loaded_builds_mutex);
  loaded_builds().push_back({key_of_source(source), std::move(*build), module.targets, std::move(libraries)});
  for (Target& target : targets) target.module.libraries = loaded_builds().back().libraries.c_str();
  return targets;
}

const SourceKindRegistration kNativeFiles({".cu", ".cpp", ".cc", ".cxx", ".c", ".so"},
                                          [](const TargetSource& source) {
                                            return within(source.file,
                                                          [&] { return load_native_file(source); });
                                          });

}  // namespace

const ModuleBuild* build_of(const Target& target) {
  const std::scoped_lock lock(loaded_builds_mutex);
  const auto found = std::ranges::find(loaded_builds(), target.module.targets, &LoadedBuild::targets);
  return found != loaded_builds().end() ? &found->build : nullptr;
}

std::string builds_variable() {
  const std::scoped_lock lock(loaded_builds_mutex);
  std::string text = std::string(kBuildsVariable) + "=";
  for (const LoadedBuild& loaded : loaded_builds())
    text += loaded.key + loaded.build.folder().string() + "\n";
  return text;
}

}  // namespace ulpfuzz
