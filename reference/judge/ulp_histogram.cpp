#include "reference/judge/ulp_histogram.hpp"

#include <cmath>
#include <limits>
#include <numeric>

namespace ulpfuzz {

double UlpHistogram::upper_edge(Index bin) {
  if (bin == 0) return 0;
  if (bin == kBins - 1) return std::numeric_limits<double>::infinity();
  return std::bit_cast<double>((bin - 1 + kFirstStep) << kDroppedBits);
}

void UlpHistogram::merge(const UlpHistogram& other) {
  for (Index bin = 0; bin < kBins; ++bin) counts_[bin] += other.counts_[bin];
}

double UlpHistogram::quantile(double share) const {
  const double wanted = share * static_cast<double>(std::reduce(counts_.begin(), counts_.end()));
  Index bin = 0;
  for (Index seen = counts_[0]; static_cast<double>(seen) < wanted;) seen += counts_[++bin];
  return upper_edge(bin);
}

std::vector<Index> UlpHistogram::octaves(int most) const {
  std::vector<Index> counts(static_cast<std::size_t>(most));
  int octave = 0;
  for (Index bin = 0; bin < kBins; ++bin) {
    while (octave < most - 1 && upper_edge(bin) > std::ldexp(0.5, octave)) ++octave;
    counts[octave] += counts_[bin];
  }
  while (!counts.empty() && counts.back() == 0) counts.pop_back();
  return counts;
}

}  // namespace ulpfuzz
