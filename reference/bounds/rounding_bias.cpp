#include "reference/bounds/rounding_bias.hpp"

#include <algorithm>
#include <cmath>

namespace ulpfuzz {

// A kernel may scale its terms first, and its sum may lie anywhere in a binade, so several steps are tried.
double RoundingBias::share(double step) const {
  constexpr int kStepsTried = 8;
  constexpr double kByChance = 1.2;  // four deviations of one rounding, in steps
  constexpr double kMargin = 1.5;    // none of those may be the step that the kernel meets
  const auto count = static_cast<double>(sample_.size());
  double largest = 0;
  for (int tried = 0; tried < kStepsTried; ++tried) {
    const double scale = std::exp2(-(tried + 0.5) / kStepsTried);
    double errors = 0;
    for (const double term : sample_) {
      const double steps = term / (scale * step);
      errors += steps - std::nearbyint(steps);
    }
    if (!std::isfinite(errors)) return 1;
    largest = std::max(largest, scale * std::fabs(errors));
  }
  // Terms that are far under a step are lost whole, and vary far less than roundings do.
  double squares = 0;
  for (const double term : sample_) squares += std::min(1.0, (4 * term / step) * (4 * term / step));
  const double beyond_chance = largest - kByChance * std::sqrt(squares);
  return beyond_chance > 0 ? std::min(1.0, kMargin * beyond_chance / (count / 2)) : 0;
}

void RoundingBias::thin_out() {
  for (std::size_t i = 0; i < sample_.size() / 2; ++i) sample_[i] = sample_[2 * i];
  sample_.resize(sample_.size() / 2);
  stride_ *= 2;
}

}  // namespace ulpfuzz
