// Sources of one kind, each held against the first. It all points into them.
#pragma once

#include "bench/compare/ranking.hpp"
#include "report/sources.hpp"

namespace ulpfuzz {

struct BugChange {
  const Bug* before = nullptr;  // null for a new one
  const Bug* after = nullptr;   // null for one that is gone

  // For one that is new or gone: the cases of its target that the other side checked, if that is a campaign.
  std::optional<Index> cases_without;

  bool fails = false;
  std::string worsening;  // for one that is in both: how it reaches much further than it did

  const Bug& bug() const { return after != nullptr ? *after : *before; }
  std::string_view status() const;  // "new", "gone", "worse", "shared", or "not searched" for its target
};

// A reason why a campaign's lack of findings says less than it seems to.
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
