// Counts errors in ULP, in 64 bins to an octave.
#pragma once

#include <array>
#include <bit>
#include <vector>

#include "core/vectors.hpp"

namespace ulpfuzz {

class UlpHistogram {
 public:
  static constexpr int kStepBits = 6;
  static constexpr int kDroppedBits = 52 - kStepBits;
  static constexpr Index kLowestExponent = -12;
  static constexpr Index kHighestExponent = 32;
  static constexpr Index kFirstStep = (1023 + kLowestExponent) << kStepBits;

  // The three extra bins are for an error of zero, and for errors below and above the range.
  static constexpr Index kBins = ((kHighestExponent - kLowestExponent) << kStepBits) + 3;

  // A bin includes its upper edge.
  ULPFUZZ_PORTABLE static Index bin_of(double ulp) {
    const Index step = (std::bit_cast<Index>(ulp) - 1) >> kDroppedBits;
    return ulp > 0 ? lesser(greater<Index>(step - kFirstStep + 2, 1), kBins - 1) : 0;
  }

  void add(double ulp) { ++counts_[bin_of(ulp)]; }
  ULPFUZZ_PORTABLE Index& count_in(Index bin) { return counts_[bin]; }

  void merge(const UlpHistogram& other);

  // The upper edge of the bin that holds this quantile, so up to 1.6% above it. The last bin's is infinite.
  double quantile(double share) const;

  // The counts merged into up to `most` coarser bins, as a result file holds them.
  std::vector<Index> octaves(int most) const;

 private:
  static double upper_edge(Index bin);

  std::array<Index, kBins> counts_{};
};

}  // namespace ulpfuzz
