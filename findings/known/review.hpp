// Which findings of a campaign are new, and which of the known ones have gone.
#pragma once

#include "findings/known/known_file.hpp"

namespace ulpfuzz {

struct ReviewedFinding {
  FindingFacts failure;
  const KnownFinding* entry = nullptr;  // null if it is new
  std::string near_miss;  // for a new finding: the entry for the same failure, and why it does not fit
  std::string miss;       // that reason alone, without the entry's number
};

enum class EntryStatus { seen, gone, unsure, not_searched };

struct ReviewedEntry {
  const KnownFinding* entry;
  EntryStatus status;
  std::string why;  // unless it was seen
};

// Points into the KnownFindings.
struct Review {
  std::vector<ReviewedFinding> findings;
  std::vector<ReviewedEntry> entries;

  Index count_new(Severity severity) const;
};

// A finding is known if entries cover its own case and every stored hit, and allow its rate.
ReviewedFinding review_finding(const KnownFindings& known, FindingFacts failure);

// Each run's findings are held to that run's own libraries and GPU, so one machine's hide none of another's.
Review review_runs(const KnownFindings& known, std::span<const StoredRun> runs);

}  // namespace ulpfuzz
