// Judges a function's results on runs of bit patterns, and keeps count.
#pragma once

#include "bench/results/ulp_histogram.hpp"
#include "bench/sweep/inputs.hpp"

namespace ulpfuzz::bench {

// One input, and the error of its result according to the fast reference.
struct Suspect {
  double ulp = 0;
  double ref_error_ulp = 0;
  Index pattern = 0;
  double output = 0;

  // Ties go to the lower pattern, so that the choice does not depend on the threads' timing.
  bool is_worse_than(const Suspect& other) const {
    return ulp > other.ulp || (ulp == other.ulp && pattern < other.pattern);
  }
};

// Patterns that share their sign and exponent.
struct BinadePart {
  Index first = 0;
  Index inputs = 0;
  Index finite = 0;  // results that were compared with a number
  double max_ulp = 0;
  double total_ulp = 0;
};

struct SweepTally {
  Index inputs = 0;
  Index excused = 0;
  Index over_budget = 0;
  Index misrounded = 0;
  double budget_share = 0;
  std::uint64_t hash = 0;
  UlpHistogram histogram;
  std::vector<BinadePart> parts;
  std::vector<Suspect> worst;  // a heap of the worst few, with the least bad on top
  std::optional<Suspect> first_bad;

  // `outputs` begins with the results for the run's patterns. Some results are too close to a limit for the
  // fast reference. Multiprecision decides all of those if `decides_all` is set, and otherwise a few in every
  // thousand.
  void add(const Reference& reference, const Contract& contract, const TensorView& outputs, PatternRun run,
           bool decides_all);

  void merge(const SweepTally& other);

  void consider_worst(const Suspect& suspect);
  void consider_first_bad(const Suspect& suspect);
};

}  // namespace ulpfuzz::bench
