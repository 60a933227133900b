#include "fuzz/search/time_shares.hpp"

#include <algorithm>
#include <cmath>

namespace ulpfuzz {
namespace {

// The modelled nanoseconds of a target's own time after which a batch counts for 1/e.
constexpr double kYieldMemory = 2e9;

// The model leaves out a library's time to plan a call, which can be most of it.
constexpr double kLargestSlowness = 16;

}  // namespace

double TimeShares::History::log_yield() const { return std::log((news + 1) / cost); }
double TimeShares::History::log_slowness() const { return seconds > 0 ? std::log(seconds / cost) : 0; }

void TimeShares::note(std::size_t target, double cost, const BatchYield& batch_yield) {
  History& history = histories_[target];
  const double kept = std::exp(-cost / kYieldMemory);
  history = {history.cost * kept + cost, history.news * kept + static_cast<double>(batch_yield.news),
             history.seconds * kept + batch_yield.seconds};
}

double TimeShares::price(std::size_t target) const {
  const History& own = histories_[target];
  if (own.cost == 0) return 1;
  double known = 0;
  double yield = 0;
  double slowness = 0;
  for (const History& other : histories_) {
    if (other.cost == 0) continue;
    ++known;
    yield += own.log_yield() - other.log_yield();
    slowness += own.log_slowness() - other.log_slowness();
  }
  // The square root, since a yield is measured on few batches.
  const double favour = std::clamp(std::exp(yield / known / 2), 1 / kLargestFavour, kLargestFavour);
  return std::clamp(std::exp(slowness / known), 1.0, kLargestSlowness) / favour;
}

}  // namespace ulpfuzz
