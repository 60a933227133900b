// Compares sources of one kind with the first of them. The results point into the sources.
#pragma once

#include "bench/compare/ranking.hpp"
#include "report/sources.hpp"

namespace ulpfuzz {

struct BugChange {
  const Bug* before = nullptr;  // null for a new one
  const Bug* after = nullptr;   // null for one that is gone

  // For a new or gone bug: how many cases of its target the campaign without it checked. Empty if that side
  // is not a campaign.
  std::optional<Index> cases_without;

  bool fails = false;
  std::string worsening;  // for a bug in both: how it has become much worse, if it has

  const Bug& bug() const { return after != nullptr ? *after : *before; }
  bool is_change() const { return fails || status() != "shared"; }
  std::string_view status() const;  // "new", "gone", "worse", "shared", or "not searched" for its target
};

// A reason not to trust a campaign's lack of findings, such as that it was cut short.
struct Caveat {
  std::string text;
  bool fails = false;
};

struct Changes {
  const Source* source;
  std::vector<bench::RowChange> rows;
  std::vector<BugChange> bugs;
  std::vector<Caveat> caveats;

  Index failures() const;
};

struct Comparison {
  Sources sources;
  bench::Gate gate;
  bench::Demand demand;
  std::vector<Setting<std::vector<std::string>>> differing_facts;
  std::vector<Changes> changes;  // for each source but the first
  std::vector<bench::OpRanking> rankings;

  Index failures() const;
  const std::string& label_of(const bench::Entry& entry) const { return sources[entry.file]->label; }
};

Comparison compare_sources(const Sources& sources, const bench::Gate& gate, const bench::Demand& demand);

}  // namespace ulpfuzz
