// Counts errors in ULP, in 64 bins to an octave.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "core/portable.hpp"

namespace ulpfuzz::bench {

class UlpHistogram {
 public:
  // A bin includes its upper edge.
  void add(double ulp) {
    const Index step = (std::bit_cast<Index>(ulp) - 1) >> kDroppedBits;
    ++counts_[ulp > 0 ? std::clamp<Index>(step - kFirstStep + 2, 1, kBins - 1) : 0];
  }

  void merge(const UlpHistogram& other);

  // The upper edge of the bin that holds this quantile, so up to 1.6% above it. The last bin's is infinite.
  double quantile(double share) const;

  // The counts merged into the coarser bins that a result file holds.
  std::vector<Index> octaves() const;

 private:
  static constexpr int kStepBits = 6;
  static constexpr int kDroppedBits = 52 - kStepBits;
  static constexpr Index kLowestExponent = -12;
  static constexpr Index kHighestExponent = 32;
  static constexpr Index kFirstStep = (1023 + kLowestExponent) << kStepBits;

  // The three extra bins are for an error of zero, and for errors below and above the range.
  static constexpr Index kBins = ((kHighestExponent - kLowestExponent) << kStepBits) + 3;

  static double upper_edge(Index bin);

  std::array<Index, kBins> counts_{};
};

}  // namespace ulpfuzz::bench
