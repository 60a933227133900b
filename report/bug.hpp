// A finding as its files tell it. Reading one loads no target, so any machine can read any other's.
#pragma once

#include "bench/compare/comparison.hpp"
#include "findings/repro_details.hpp"
#include "findings/summary/summary.hpp"

namespace ulpfuzz {

using bench::Facts;

// One failing case.
struct Evidence {
  std::filesystem::path path;  // empty if it is known only from a summary
  std::string target;
  Violation violation;  // without its stage
  Facts description;    // labelled lines: the case, its operands, and what went wrong
  std::vector<std::string> kernels;
  Facts environment;
  std::string case_text;  // as a Case file
  std::string case_hash;

  std::string group() const;
};

// What `minimize` made of a finding.
struct Shrunk {
  std::filesystem::path folder;
  Evidence smallest;
  std::optional<ReproDetails> details;  // older folders have none
  std::string program;                  // the repro's name in the folder; empty if there is none
  std::string source;
};

struct Bug {
  std::optional<Evidence> found;  // there is always this or `shrunk`
  std::optional<Shrunk> shrunk;

  // From a campaign's summary.
  Index hits = 0;
  std::optional<Traits> needs;
  std::vector<std::string> other_groups;

  const Evidence& evidence() const { return found ? *found : shrunk->smallest; }
  const Evidence& smallest() const { return shrunk ? shrunk->smallest : *found; }
  bool is_defect() const { return evidence().violation.severity == Severity::defect; }
};

bool is_finding(const Json& json);
bool is_repro_folder(const std::filesystem::path& folder);

// These throw InputError.
Evidence evidence_from_json(const Json& json);
Evidence read_evidence(const std::filesystem::path& file);
Shrunk read_repro_folder(const std::filesystem::path& folder);

// Nested fields become "outer.inner", and empty ones are left out.
Facts flat_facts(const Json& environment);

// Moves each repro that stands alone in `from` to the finding in `to` that it was made of. The two may be
// one.
void attach_repros(std::vector<Bug>& from, std::vector<Bug>& to);

}  // namespace ulpfuzz
