// The price at which each target is charged for its time: lower while it finds new things, higher if it is
// slower than the model says. A lower price gets it more of the search.
#pragma once

#include <vector>

#include "core/portable.hpp"

namespace ulpfuzz {

// What a batch gave for its cost.
struct BatchYield {
  Index news = 0;      // features and kinds of failure that had not been seen
  double seconds = 0;  // on the clock; 0 where a seed has to repeat
};

class TimeShares {
 public:
  // Yield moves a price by at most this factor either way, so no target is starved.
  static constexpr double kLargestFavour = 4;

  explicit TimeShares(std::size_t targets) : histories_(targets) {}

  void note(std::size_t target, double cost, const BatchYield& batch_yield);

  // 1 for a usual target, and for the only one.
  double price(std::size_t target) const;

 private:
  // Sums in which older batches count for less and less.
  struct History {
    double cost = 0;
    double news = 0;
    double seconds = 0;

    double log_yield() const;
    double log_slowness() const;
  };

  std::vector<History> histories_;
};

}  // namespace ulpfuzz
