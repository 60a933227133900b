#include "reference/rounding_bias.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>

namespace ulpfuzz {

// The mean rounding error is a Fourier series in the terms over the step, so the size of its first
// coefficient tells how uneven they fall. A kernel may scale its terms first, so two steps are tried, and
// neither is a power of two.
double RoundingBias::share(double step) const {
  constexpr double kChanceDeviations = 4;
  const auto count = static_cast<double>(sample_.size());
  double total = 0;
  for (const double period : {step * std::numbers::phi, step * (1 + std::numbers::sqrt2)}) {
    std::complex<double> phases;
    for (const double term : sample_) {
      const double turns = term / period;
      if (!std::isfinite(turns)) return 1;
      phases += std::polar(1.0, 2 * std::numbers::pi * (turns - std::floor(turns)));
    }
    total += std::max(0.0, std::abs(phases) - kChanceDeviations * std::sqrt(count));
  }
  return total > 0 ? std::min(1.0, total / count) : 0;
}

void RoundingBias::thin_out() {
  for (std::size_t i = 0; i < sample_.size() / 2; ++i) sample_[i] = sample_[2 * i];
  sample_.resize(sample_.size() / 2);
  stride_ *= 2;
}

}  // namespace ulpfuzz
