#include "bench/compare/speed_change.hpp"

#include <algorithm>
#include <numeric>

#include "core/names.hpp"

namespace ulpfuzz::bench {
namespace {

constexpr double kChanceInEachTail = 0.005;
constexpr double kMostFromThrottling = 2;
constexpr std::size_t kMostRepetitionsRanked = 30;  // 60 choose 30 fits in 64 bits

constexpr Spelling<Speed> kSpeeds[] = {{"within noise", Speed::within_noise},
                                       {"faster", Speed::faster},
                                       {"slower", Speed::slower},
                                       {"too few repetitions", Speed::too_few_repetitions},
                                       {"throttled", Speed::throttled}};

// Replaces a long list by evenly spaced quantiles of it. That can only widen the confidence interval.
std::vector<double> thinned(std::vector<double> times) {
  if (times.size() <= kMostRepetitionsRanked) return times;
  std::ranges::sort(times);
  std::vector<double> quantiles;
  for (std::size_t i = 0; i < kMostRepetitionsRanked; ++i)
    quantiles.push_back(times[(2 * i + 1) * times.size() / (2 * kMostRepetitionsRanked)]);
  return quantiles;
}

// How many values of the Mann-Whitney U, from 0 up, fit in one tail. The number of orderings that give each
// U is a coefficient of the Gaussian binomial (m + n choose m), which is built a factor at a time.
std::size_t values_in_tail(std::size_t m, std::size_t n) {
  std::vector<Index> orderings(m * n + 1);
  orderings[0] = 1;
  for (std::size_t i = 1; i <= m; ++i) {
    for (std::size_t u = m * n; u >= n + i; --u) orderings[u] -= orderings[u - n - i];
    for (std::size_t u = i; u <= m * n; ++u) orderings[u] += orderings[u - i];
  }
  std::partial_sum(orderings.begin(), orderings.end(), orderings.begin());
  const auto in_tail = static_cast<Index>(kChanceInEachTail * static_cast<double>(orderings.back()));
  return static_cast<std::size_t>(std::ranges::upper_bound(orderings, in_tail) - orderings.begin());
}

}  // namespace

std::string_view name_of(Speed speed) { return spelling_of(kSpeeds, speed); }

double typical_spread(std::span<const Row> rows) {
  std::vector<double> spreads;
  for (const Row& row : rows) {
    if (!row.can_be_ranked() || row.timing->throttled) continue;
    std::vector<double> times = row.timing->repetitions;
    std::ranges::sort(times);
    const double lower = times[times.size() / 4];
    const double upper = times[times.size() - 1 - times.size() / 4];
    if (lower > 0 && upper > 0) spreads.push_back(lower == upper ? 1 : upper / lower);
  }
  std::ranges::sort(spreads);
  return spreads.empty() ? 1 : spreads[(spreads.size() - 1) / 2];
}

SpeedChange speed_change(const Timing& before, const Timing& after, double noise_floor) {
  const double ratio = before.seconds / after.seconds;
  const std::vector<double> earlier = thinned(before.repetitions);
  const std::vector<double> later = thinned(after.repetitions);
  const std::size_t tail = values_in_tail(earlier.size(), later.size());
  if (tail == 0) return {Speed::too_few_repetitions, ratio};

  // The Hodges-Lehmann interval: the ratios of all pairs, less those in the tails.
  std::vector<double> ratios;
  for (const double one : earlier) {
    for (const double other : later) ratios.push_back(one == other ? 1 : one / other);
  }
  std::ranges::sort(ratios);
  const double low = ratios[tail - 1];
  const double high = ratios[ratios.size() - tail];
  const double least_change = std::max(low, 1 / high);
  Speed verdict = low > 1 ? Speed::faster : Speed::slower;
  if ((before.throttled || after.throttled) && least_change <= kMostFromThrottling)
    verdict = Speed::throttled;
  if (least_change <= noise_floor) verdict = Speed::within_noise;
  return {verdict, ratio, low, high};
}

}  // namespace ulpfuzz::bench
