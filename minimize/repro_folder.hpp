// All that goes to a vendor: the case, a standalone program, its inputs and a report.
#pragma once

#include "minimize/minimizer.hpp"
#include "minimize/repro/verification.hpp"

namespace ulpfuzz {

struct Repro {
  std::filesystem::path source;  // empty if none could be written; `run.problem` says why
  ReproRun run;
};

struct ReproFolder {
  std::filesystem::path path;
  Repro failing;
  Repro passing;
  bool is_larger = false;  // `failing` is of one of the sturdier cases
  bool interrupted = false;

  // "verified", or "unverified: " and why.
  std::string status() const;
  std::string passing_status() const;
};

// The folder is a new one. The case is on disk before anything else is tried. With `verify`, the programs are
// built and run. A case that read the user's files now reads its own, in the folder.
ReproFolder write_repro_folder(Minimum& minimum, const std::filesystem::path& folder, Workers& workers,
                               bool verify);

// "fails in 12 of 40 checks", or nothing for a failure that always shows.
std::string describe_rate(const Finding& finding);

}  // namespace ulpfuzz
