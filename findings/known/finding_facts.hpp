// What an entry of the known findings can ask about a finding. Making one from a stored finding loads no
// target.
#pragma once

#include "findings/finding.hpp"
#include "findings/summary/summary.hpp"

namespace ulpfuzz {

// How the error of a failing case's worst element is measured: as it is, as a share of the true value, in
// ULPs, and as a multiple of the largest error that would have passed.
inline constexpr std::array kErrorMeasures{"absolute", "relative", "ulp", "times_allowed"};

// One failing case. The names are those of an entry's fields: "kernel", "options.math", "dims.k".
struct CaseFacts {
  std::string op;
  std::map<std::string, std::vector<std::string>> words;
  std::map<std::string, double> numbers;

  std::optional<double> error(const std::string& measure) const;
};

// Only the libraries and the GPU.
CaseFacts environment_facts(const Json& environment);

// A target as it failed.
struct FailingCall {
  std::string target;
  std::string symptom;
  CaseFacts found;
  std::optional<CaseFacts> minimized;
};

// How often a search met a finding.
struct HitRate {
  Index hits = 0;
  Index cases = 0;          // of its target; 0 outside a campaign
  bool is_focused = false;  // the search kept to some dims or dtypes, so the rate compares with no other
};

// What the minimiser learnt by changing one thing in the smallest case.
struct Probes {
  struct Sizes {
    std::set<Index> fails;
    std::set<Index> passes;
  };

  std::map<std::string, Sizes> dims;
  bool fails_on_any_values = false;
};

struct FindingFacts {  // NOLINT(misc-no-recursion): `hits` is one level deep
  Kind kind = Kind::wrong;
  Severity severity = Severity::defect;
  std::string summary;
  std::vector<FailingCall> calls;  // the finding's target, and in a pipeline also that of the faulty stage
  std::filesystem::path path;

  // Only a campaign knows these.
  Traits needs;
  Probes probes;
  HitRate rate;
  std::vector<FindingFacts> hits;  // those that it stored
  bool duplicate = false;          // a merge has joined it to another

  std::string group() const;

  // How many hits `failing_cases` stands for.
  Index hits_seen() const;

  // Of the finding itself, and then of each stored hit. In a pipeline they are those of the faulty stage,
  // from the hits that have the same one.
  std::vector<CaseFacts> failing_cases() const;
};

// From the fields of a finding's file. Throws InputError.
FindingFacts facts_from_json(const Json& finding, const Json& environment);

FindingFacts facts_of_finding(const Finding& finding);

// One for each symptom, since which of them a campaign joins depends on how far it got. With `only`,
// just that of the finding with this file name.
std::vector<FindingFacts> facts_of_run(const StoredRun& run, const std::filesystem::path& only = {});

// Of a finding's file, with what its campaign knows of it. An InputError names the file.
FindingFacts read_facts(const std::filesystem::path& file);

// Of a stored finding that has failed again, with its rate in its campaign, and the smallest case that was
// made of it there.
FindingFacts facts_of_replay(const Finding& finding);

// The folder whose summaries list a finding's file, if there is one.
std::optional<std::filesystem::path> campaign_of(const std::filesystem::path& file);

}  // namespace ulpfuzz
