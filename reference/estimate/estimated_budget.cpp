#include "reference/estimate/estimated_budget.hpp"

#include <algorithm>
#include <cmath>

#include "reference/dot_budget.hpp"
#include "reference/formula/sums.hpp"

namespace ulpfuzz {
namespace {

constexpr double kFormulaRoundings = 8;  // beside one call of the math library
constexpr double kWalkFactor = 6;        // how far a random walk is taken to stray
constexpr double kTeamThreads = 128;     // the fewest that share an honest kernel's longest sums
constexpr double kStoredFactors = 3;
constexpr double kUnderflowMargin = 4;
constexpr double kNoiseMargin = 4;  // roundings in one direction can cancel, as in 1 / pow(x, y)
constexpr double kIntrinsicError = 0x1p-21;
constexpr double kTanhIntrinsicError = 0x1p-11;
constexpr double kLargestStep = 0x1p-4;

// Against f64 arithmetic, the reference errs as much as the target does.
double estimated_roundoff(DType dtype, Rounding rounding) {
  return unit_roundoff(dtype, rounding) * (dtype == DType::f64 ? 2 : 1);
}

// The errors of `count` additions add up in a line as far as the terms share a sign, and else as a random
// walk.
double honest_additions(double count, const Response& response) {
  const double alignment = response.coherent > 0 ? response.coherent / response.scattered : 0;
  return std::min(count, std::max(std::sqrt(count) * (kWalkFactor + 2 * alignment), count / kTeamThreads));
}

}  // namespace

// The step is as large as honest errors are, so that it meets the same jumps and bends.
ProbeSizes probe_sizes(const Contract& contract, Index terms) {
  const double unit = estimated_roundoff(contract.compute, Rounding::nearest);
  double step = std::max(4 * unit, std::sqrt(proven_depth(contract, terms)) *
                                       estimated_roundoff(contract.accumulator, Rounding::nearest));
  if (contract.input_format) step = std::max(step, 2 * unit_roundoff(*contract.input_format));
  return {std::min(step, kLargestStep),
          std::min(unit, power_of_two(format_of(contract.compute).min_exponent() / 4)), contract.compute};
}

EstimatedBudget::EstimatedBudget(const Contract& contract, Index terms, DType stored)
    : formula_((kFormulaRoundings + 2 * contract.ulp_limit) *
               estimated_roundoff(contract.compute, contract.rounding)),
      addition_(estimated_roundoff(contract.accumulator, contract.rounding)),
      depth_(terms > 1 ? proven_depth(contract, terms) : 0),
      lost_(std::min(std::sqrt(min_normal(contract.compute)), unit_roundoff(contract.compute))),
      largest_(std::min(max_finite(contract.compute), max_finite(contract.accumulator))) {
  if (contract.rounding == Rounding::toward_zero) biased_ = depth_ * addition_;
  if (contract.uses_tensor_cores()) biased_ = std::max(biased_, tensor_core_growth(contract, terms));
  if (contract.partial_format) {
    partial_ = unit_roundoff(*contract.partial_format);
    parts_ =
        1 + static_cast<double>(contract.partial_count > 0 ? std::min(terms, contract.partial_count) : terms);
    largest_ = std::min(largest_, max_finite(*contract.partial_format));
  }
  if (contract.input_format)
    input_ = kWalkFactor * unit_roundoff(*contract.input_format, contract.input_rounding);
  if (contract.approximate) {
    intrinsic_ = 2 * kIntrinsicError;
    // In a sum it would hide TF32 and half accumulators.
    if (terms == 1) coarse_intrinsic_ = 2 * kTanhIntrinsicError;
  }
  if (size_of(stored) == 2) {
    stored_ = kStoredFactors * unit_roundoff(stored);
    lost_in_storage_ = kUnderflowMargin * min_subnormal(stored);
  }
}

Expected<double> EstimatedBudget::expect(double value, const Response& response, NearbyNoise noise) const {
  if (response.erratic) return {.value = value, .circumstances = kUnspecified};
  if (!std::isfinite(value)) return {.value = value};
  const double size = std::fabs(value);
  const double scale = error_scale(value, response);
  // The noise of a sum grows with its length, which is counted already.
  const double per_noise = formula_ / 2 / std::sqrt(std::max(depth_, 1.0));

  double spike =
      (formula_ + intrinsic_ + input_ + 2 * biased_ + honest_additions(depth_, response) * addition_) *
          scale +
      stored_ * size + per_noise * std::min(noise.size, noise.share * scale) +
      kUnderflowMargin * response.underflow;
  if (partial_ > 0) spike += honest_additions(parts_, response) * partial_ * scale;
  if (value != 0) spike += lost_ + (lost_ + lost_in_storage_ + intrinsic_) * response.related;

  const double worst_sum = depth_ * addition_ + parts_ * partial_;
  const double budget = spike + (worst_sum + 2 * stored_ + coarse_intrinsic_) * scale +
                        kNoiseMargin * per_noise * noise.share * noise.scale +
                        (formula_ + worst_sum + biased_ + coarse_intrinsic_) * response.related;
  if (!std::isfinite(budget)) return {.value = value, .circumstances = kUnspecified};
  return {value, 0, budget, spike, std::max(size, response.related) > largest_ ? kMayBeNonfinite : 0U};
}

}  // namespace ulpfuzz
