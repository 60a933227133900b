// Judges a function's results on runs of bit patterns, and keeps count.
#pragma once

#include "bench/sweep/inputs.hpp"
#include "reference/judge/screen.hpp"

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
  ErrorTally errors;
};

// The results for one run of patterns, which `tensors` begin with: the input, and then the output.
struct SweptRun {
  const Tile& tile;
  const Op& op;
  const Contract& contract;
  Tensors tensors;
  PatternRun patterns;
};

struct SweepTally {
  std::uint64_t hash = 0;
  UlpHistogram histogram;
  std::vector<BinadePart> parts;
  std::vector<Suspect> worst;  // a heap of the worst few, with the least bad on top
  double surely_reached = 0;   // the largest error is at least so many ULP
  std::optional<Suspect> first_bad;

  // Some results are too close to a limit for the fast reference. Multiprecision decides all of those if
  // `decides_all` is set, and otherwise a few in every thousand. The screen, if there is one, measures a run
  // that has no such result and no failure.
  void add(const SweptRun& run, Screen* screen, bool decides_all);

  void merge(const SweepTally& other);

 private:
  StretchErrors measure_on_host(const SweptRun& run, StretchBounds bounds, Index decisions);
  std::optional<StretchErrors> measure_on_screen(const SweptRun& run, StretchBounds bounds, Screen& screen);
  bool may_be_worst(double ulp, double ref_error_ulp) const;
  void consider_worst(const Suspect& suspect);
  void consider_first_bad(const Suspect& suspect);
};

}  // namespace ulpfuzz::bench
