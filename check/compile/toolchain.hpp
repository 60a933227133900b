// The compiler for a user's file, and the flags that make a module of it.
#pragma once

#include <filesystem>
#include <string>

#include "core/process.hpp"

namespace ulpfuzz {

class Toolchain {
 public:
  // Throws EnvironmentError if the compiler is missing.
  Toolchain(const std::filesystem::path& file, const Words& user_flags);

  const std::string& name() const { return name_; }  // as a person would type it

  // ulpfuzz's own flags. They come first, so that the user's override them.
  const Words& flags() const { return flags_; }

  Words flags_to_look_for_quoted_headers_in(const std::string& folder) const;

  // Runs the compiler with `flags()`, followed by `arguments`.
  ProgramRun run(const Words& arguments, const std::filesystem::path& folder) const;

  // Changes when anything but the files and the flags would change the module.
  std::string identity() const;

 private:
  enum class Language { c, cpp, cuda };

  bool is_cuda() const { return language_ == Language::cuda; }
  void find_compiler(const std::filesystem::path& file, const Words& user_flags);
  void choose_flags(const Words& user_flags);

  Language language_;
  std::string name_;
  std::filesystem::path program_;
  Words lead_;  // the further words of a variable such as CXX="ccache g++"
  Words flags_;
};

}  // namespace ulpfuzz
