// Running the programs as a user does.
#pragma once

#include <filesystem>
#include <string>

#include "core/json.hpp"

namespace ulpfuzz::test {

struct Ran {
  int status;  // 128 + the signal, if one ended it
  std::string out;
  std::string err;

  Json json() const;
};

// A folder that is removed with the object, in which commands run.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path write(const std::string& name, std::string_view content) const;

  // A bash command line, with this build's programs first on PATH.
  Ran shell(const std::string& command) const;
  Ran ulpfuzz(const std::string& arguments) const { return shell("ulpfuzz " + arguments); }

  // Builds and runs a repro by the command in its first line.
  Ran run_repro(const std::filesystem::path& source) const;

 private:
  std::filesystem::path path_;
};

// The corpus folder of the source tree or of the installation.
std::filesystem::path corpus_folder();

}  // namespace ulpfuzz::test
