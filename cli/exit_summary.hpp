// How `fuzz` and `merge` end: the summary, held against the known findings, and the exit status.
#pragma once

#include "cli/known.hpp"

namespace ulpfuzz::cli {

class ExitSummary {
 public:
  // `sum` is that of the runs, whose files are in `folder`. Keeps references to all but the runs.
  ExitSummary(const CommonFlags& common, const Summary& sum, const std::filesystem::path& folder,
              const std::optional<KnownFile>& known, std::span<const StoredRun> runs);

  Json json() const;
  std::string text(bool in_full) const;

  // Throws if there is no finding to fail on, and yet the search cannot be called clean: InputError if a
  // target or one of its dtypes went unchecked, and else EnvironmentError.
  int exit_status() const;

 private:
  const CommonFlags& common_;
  const Summary& sum_;
  const std::filesystem::path& folder_;
  const std::optional<KnownFile>& known_;
  Review review_;
};

}  // namespace ulpfuzz::cli
