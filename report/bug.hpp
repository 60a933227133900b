// A finding together with what its campaign and its repro folder say of it. Reading one loads no target, so
// any machine can read any other's.
#pragma once

#include "bench/compare/comparison.hpp"
#include "findings/finding.hpp"
#include "findings/repro_details.hpp"
#include "findings/summary/summary.hpp"

namespace ulpfuzz {

using bench::Facts;

// What `minimize` made of a finding.
struct Shrunk {
  std::filesystem::path folder;
  Finding smallest;
  std::optional<ReproDetails> details;  // older folders have none
  std::string program;                  // the repro's name in the folder; empty if there is none
  std::string source;
};

struct Bug {
  std::optional<Finding> found;  // there is always this or `shrunk`
  std::optional<Shrunk> shrunk;

  // From a campaign's summary.
  Index hits = 0;
  std::optional<Traits> needs;
  std::vector<std::string> other_groups;

  const Finding& finding() const { return found ? *found : shrunk->smallest; }
  const Finding& smallest() const { return shrunk ? shrunk->smallest : *found; }
  bool is_defect() const { return finding().violation.severity == Severity::defect; }
};

bool is_repro_folder(const std::filesystem::path& folder);

// The case as its file has it.
const Json& stored_case(const Finding& finding);

// Throws InputError.
Shrunk read_repro_folder(const std::filesystem::path& folder);

// The .py files that a Python repro in `folder` imports from repro_modules/, sorted. Links are left out.
std::vector<std::filesystem::path> copied_python_files(const std::filesystem::path& folder);

// Nested fields become "outer.inner", and empty ones are left out.
Facts flat_facts(const Json& environment);

// Moves each repro without a finding in `from` to the finding in `to` that it was made from. The two may be
// the same list.
void attach_repros(std::vector<Bug>& from, std::vector<Bug>& to);

}  // namespace ulpfuzz
