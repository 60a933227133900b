// The module of a user's file, in the cache, beside all that it was made from.
#pragma once

#include "check/compile/build_cache.hpp"
#include "core/case.hpp"
#include "core/process.hpp"

namespace ulpfuzz {

constexpr const char* kBuiltModule = "repro_module.so";

class ModuleBuild {
 public:
  explicit ModuleBuild(CacheEntry entry) : entry_(std::move(entry)) {}

  const std::filesystem::path& folder() const { return entry_.folder(); }

  // Changes whenever the files, the flags or the compiler do.
  std::string id() const { return folder().filename(); }

  // The command that rebuilds the module in a copy of the folder. Empty for a module that the user built.
  Words command() const;

  // What to load for this build of `file`.
  std::filesystem::path module_for(const std::filesystem::path& file) const;

 private:
  CacheEntry entry_;
};

// Compiles the file, unless the cache has that build or the file is a module already. Throws InputError if
// the file is at fault, and EnvironmentError if a tool is missing.
ModuleBuild build_module(const TargetSource& source);

}  // namespace ulpfuzz
