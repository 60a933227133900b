// What --known does in the commands that take it.
#pragma once

#include "cli/commands.hpp"
#include "findings/known/review.hpp"

namespace ulpfuzz::cli {

struct KnownFile {
  std::string name;
  KnownFindings entries;
  std::string json;  // the same, for a campaign
};

Flag known_flag(Typed& place);

// None without the flag.
std::optional<KnownFile> read_known_flag(const Typed& file);

// For `replay`: after each finding of a campaign that is itself covered, adds a stored hit of it that is not.
void add_uncovered_hits(const KnownFile& known, std::vector<CaseFile>& records);

// The line that goes under a finding's description: why it is known, or that it is new.
std::string describe_reviewed(const ReviewedFinding& finding);

// For a summary's line: "NEW" unless each of its symptoms is known.
std::string remark_on(const FindingSummary& finding, const Review& review);

// What has become of the entries that were not seen, and the new findings.
std::string describe_review(const CommonFlags& common, const KnownFile& known, const Review& review);

// Gives "known" to each of the document's findings, and to the document.
void add_review_json(const Review& review, Json& document);

}  // namespace ulpfuzz::cli
