// Which sizes, dtypes and layouts a target's cases covered, and how many of them got a verdict.
#pragma once

#include <map>

#include "check/outcome.hpp"
#include "core/case.hpp"

namespace ulpfuzz {

struct Coverage {
  using Counts = std::map<std::string, Index>;
  using Dims = std::vector<Setting<Index>>;

  // A dim of at least this size counts as long, unless real kernels keep it short anyway: a batch, a filter's
  // width, and the number or the size of heads.
  static constexpr Index kLong = 64;

  struct Verdicts {
    Index decided = 0;
    Index undecided = 0;  // judged, but empty or with nine elements in ten undecided
    Counts refusals;      // by their reason, of which only the first few are told apart

    // By dim, the cases in which it was long: those that were decided, and those that could not run.
    Counts long_decided;
    Counts long_not_run;

    Index refused() const;
    void merge(const Verdicts& other);
  };

  // The pairs or triples of features that judged cases had, of all that their single features could make.
  struct Share {
    Index met = 0;
    Index of = 0;

    auto operator<=>(const Share&) const = default;
  };

  // Judged cases, by the names of their size class, dtypes and layouts.
  Counts sizes;
  Counts dtypes;
  Counts layouts;

  std::map<std::string, Verdicts> declared;  // by dtypes as the target declares them: "f16", "f16,f16,f32"

  // Of the decided cases: the one that is largest in all dims together, and the most that each dim has been.
  Dims largest;
  Dims longest;
  Index most_elements = 0;  // of any operand

  // Only the counts are stored, so merging keeps those of the run that met the most.
  Share pairs;
  Share triples;

  void add(const Case& test_case, const Outcome& outcome, std::string_view size);
  void merge(const Coverage& other);
};

void list_fields(auto&& field, Coverage::Verdicts& it) {
  ULPFUZZ_MEMBERS(decided, undecided, refusals, long_decided, long_not_run);
}

void list_fields(auto&& field, Coverage::Share& it) { ULPFUZZ_MEMBERS(met, of); }

void list_fields(auto&& field, Coverage& it) {
  ULPFUZZ_MEMBERS(sizes, dtypes, layouts, declared, largest, longest, most_elements, pairs, triples);
}

class Harness;

// The name in `Coverage::declared` for operands of these dtypes. Empty if the target does not declare them.
std::string declared_name(const Harness& harness, const std::vector<DType>& dtypes);

}  // namespace ulpfuzz
