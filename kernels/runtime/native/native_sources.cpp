#include "kernels/runtime/native/native_sources.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <list>
#include <mutex>

#include "core/json.hpp"
#include "core/names.hpp"
#include "core/random.hpp"
#include "kernels/runtime/native/trial_load.hpp"
#include "kernels/runtime/sources.hpp"

namespace ulpfuzz {
namespace {

// A line for each source: its key, and then its build's folder.
constexpr const char* kBuildsVariable = "ULPFUZZ_SUPERVISOR_BUILDS";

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

std::string key_of_source(const TargetSource& source) {
  return fmt::format("{:016x}", hash_text(fmt::format("{}\n{}", source.file, fmt::join(source.flags, "\n"))));
}

// Empty if the supervisor has none, or this is no worker.
std::filesystem::path folder_of_supervisors_build(const TargetSource& source) {
  const std::string key = key_of_source(source);
  for (const std::string& line : split(variable_named(kBuildsVariable), '\n')) {
    if (line.starts_with(key)) return line.substr(key.size());
  }
  return {};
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

std::vector<Target> load_native_file(const TargetSource& source) {
  std::optional<ModuleBuild> build = build_of_supervisor(source);
  if (!build) {
    build = build_module(source);
    load_on_trial(build->module_for(source.file));
  }
  std::vector<Target> targets = load_module_aside(build->module_for(source.file));

  // Findings name the build, and a campaign resumes only with the same one.
  const ulpfuzz_module& module = targets.at(0).module;
  const std::string_view theirs = module.libraries != nullptr ? module.libraries : "";
  std::string libraries = fmt::format("{}{}{} build {}", theirs, theirs.empty() ? "" : ", ",
                                      std::filesystem::path(source.file).filename().string(), build->id());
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

bool supervisor_has_built(const TargetSource& source) { return !folder_of_supervisors_build(source).empty(); }

std::string builds_variable() {
  const std::scoped_lock lock(loaded_builds_mutex);
  std::string text = std::string(kBuildsVariable) + "=";
  for (const LoadedBuild& loaded : loaded_builds())
    text += loaded.key + loaded.build.folder().string() + "\n";
  return text;
}

}  // namespace ulpfuzz
