#include "reference/estimate/estimated_budget.hpp"

#include <algorithm>
#include <cmath>

#include "reference/bounds/rounding_bias.hpp"

namespace ulpfuzz {
namespace {

constexpr double kFormulaRoundings = 8;  // beside one call of the math library
constexpr double kWalkFactor = 6;        // how far a random walk is taken to stray
constexpr double kTeamThreads = 128;     // the fewest that share an honest kernel's longest sums
constexpr double kLongestUsualChain = 2048;
constexpr double kStoredFactors = 3;
constexpr double kNaiveStoredFactors = 4.5;  // a chain of ops on 16-bit arrays stores every result
constexpr double kNaiveStorageMargin = 1.5;
constexpr double kTypicalInputs = 2;  // both factors of a product are rounded
constexpr double kUnderflowMargin = 4;
constexpr double kNoiseMargin = 4;  // roundings in one direction can cancel, as in 1 / pow(x, y)
constexpr double kIntrinsicError = 0x1p-21;
constexpr double kTanhIntrinsicError = 0x1p-11;
constexpr double kLargestStep = 0x1p-4;

// Against f64 arithmetic, the reference errs as much as the target does.
double estimated_roundoff(DType dtype, Rounding rounding) {
  return unit_roundoff(dtype, rounding) * (dtype == DType::f64 ? 2 : 1);
}

double input_roundoff_to_nearest(Contract contract) {
  contract.input_rounding = Rounding::nearest;
  return contract.input_roundoff();
}

double alignment_of(const Response& response) {
  return response.coherent > 0 ? response.coherent / response.scattered : 0;
}

// The errors of `count` additions grow linearly to the extent that the terms share a sign, and otherwise as a
// random walk.
double honest_additions(double count, const Response& response) {
  return std::min(
      count, std::max(std::sqrt(count) * (kWalkFactor + 2 * alignment_of(response)), count / kTeamThreads));
}

}  // namespace

// The step is as large as honest errors are, so that it meets the same jumps and bends.
ProbeSizes probe_sizes(const Contract& contract, Index terms) {
  const double unit = estimated_roundoff(contract.compute, Rounding::nearest);
  double step = std::max(4 * unit, std::sqrt(proven_depth(contract, terms)) *
                                       estimated_roundoff(contract.accumulator, Rounding::nearest));
  if (contract.input_format) step = std::max(step, 2 * input_roundoff_to_nearest(contract));
  return {std::min(step, kLargestStep),
          std::min(unit, power_of_two(format_of(contract.compute).min_exponent() / 4)), contract.compute};
}

EstimatedBudget::EstimatedBudget(const Contract& contract, const SumFacts& sums, DType stored)
    : is_naive_(contract.naive),
      sums_(sums),
      additions_(contract, sums.terms),
      parts_(contract, sums.terms),
      formula_((kFormulaRoundings + 2 * contract.ulp_limit) *
               estimated_roundoff(contract.compute, contract.rounding)),
      addition_(estimated_roundoff(contract.accumulator, contract.rounding)),
      depth_(sums.terms > 1 ? proven_depth(contract, sums.terms) : 0),
      lost_(std::min(std::sqrt(min_normal(contract.compute)), unit_roundoff(contract.compute))),
      largest_(std::min(max_finite(contract.compute), max_finite(contract.accumulator))) {
  const Index terms = sums.terms;
  if (contract.rounding == Rounding::toward_zero) biased_ = depth_ * addition_;
  biased_ = std::max(biased_, tensor_core_growth(contract, terms));
  if (contract.partial_format) {
    partial_ = unit_roundoff(*contract.partial_format);
    part_count_ =
        1 + static_cast<double>(contract.partial_count > 0 ? std::min(terms, contract.partial_count) : terms);
    largest_ = std::min(largest_, max_finite(*contract.partial_format));
  }
  input_ = contract.input_roundoff();
  if (contract.all_approximate()) {
    intrinsic_ = 2 * kIntrinsicError;
    // In a sum it would hide TF32 and half accumulators.
    if (terms == 1) coarse_intrinsic_ = 2 * kTanhIntrinsicError;
  }
  if (size_of(stored) == 2) {
    stored_ = unit_roundoff(stored);
    lost_in_storage_ = kUnderflowMargin * min_subnormal(stored);
  }
}

// A 16-bit intermediate acts like an error in the result, in each input, or in all inputs alike. Those are
// alternatives, so the largest counts.
EstimatedBudget::Honest EstimatedBudget::storage_error(double size, const Response& response) const {
  const double margin = is_naive_ ? kNaiveStorageMargin : 1;
  const double of_inputs = std::max(response.scattered, response.coherent / 2);
  const double of_result = (is_naive_ ? kNaiveStoredFactors : kStoredFactors) * size;
  return {.typical = stored_ * std::max(of_result * kLineShare, margin * of_inputs),
          .spike = stored_ * std::max(of_result, kSpikeOverTypical * margin * of_inputs)};
}

// Sums over several dims may be nested, as a mean of softmax losses is, or be one chain. Terms of one sign in
// one chain respond to aligned errors far more than to independent ones, and so show their number.
double EstimatedBudget::longest_chain(const Response& response) const {
  const double aligned_terms = 8 * alignment_of(response) * alignment_of(response);
  return std::min(depth_, std::max(static_cast<double>(sums_.longest_dim), aligned_terms));
}

// The partial sums of a chain average half of its total. Even ordinary terms are lost more and more as the
// spacing of the sum nears their size; squares of normal values lose the most, a sixth of growth^1.5.
double EstimatedBudget::naive_chain_error(double size, const Response& response) const {
  if (!is_naive_) return 0;
  const double growth = longest_chain(response) * addition_;
  const double biased = std::min(kLargestChainError, growth * sums_.rounding_bias) / 2;
  const double lost = std::min(kLargestChainError, growth * std::sqrt(growth) / 4);
  return std::max(biased * error_scale(size, response), lost * (size + response.scattered / 4));
}

double EstimatedBudget::typical_sum_error(double size, const Response& response) const {
  if (depth_ == 0) return kTypicalInputs * input_ * error_scale(size, response);
  // The probes do not see the running sums. Those of terms with random signs stray about this far.
  const double root_squares = response.scattered / 2;
  const double drift = std::max({size, response.coherent / 2, root_squares});
  const double total = std::max(drift, root_squares * std::sqrt(depth_));
  const double chain = longest_chain(response);
  const double in_line = std::min(kLongestUsualChain, 2 * std::sqrt(chain) * alignment_of(response));
  const double steps =
      std::min(chain, std::max(kWalkFactor * std::sqrt(chain) + in_line, chain / kTeamThreads));
  const double rounding = addition_ * std::max(steps * error_scale(size, response) / kSpikeOverTypical,
                                               std::sqrt(depth_) * response.scattered);
  return rounding + additions_.truncation_error(total, drift, root_squares) +
         kTypicalInputs * input_ * (drift + root_squares) + parts_.error(total, drift, root_squares);
}

Expected<double> EstimatedBudget::expect(double value, const Response& response, NearbyNoise noise) const {
  if (response.erratic) return {.value = value, .flags = kUnspecified};
  if (!std::isfinite(value)) return {.value = value};
  const double size = std::fabs(value);
  const double scale = error_scale(value, response);
  // The noise of a sum grows with its length, which is counted already.
  const double per_noise = formula_ / 2 / std::sqrt(std::max(depth_, 1.0));

  double outside_sums = (formula_ + intrinsic_) * scale +
                        per_noise * std::min(noise.size, noise.share * scale) +
                        kUnderflowMargin * response.underflow;
  if (value != 0) outside_sums += lost_ + (lost_ + lost_in_storage_ + intrinsic_) * response.related;
  const double cancellation = kNoiseMargin * per_noise * noise.share * noise.scale +
                              coarse_intrinsic_ * scale + (formula_ + coarse_intrinsic_) * response.related;

  const double worst_sum = depth_ * addition_ + part_count_ * partial_;
  const double usual_sum = honest_additions(depth_, response) * addition_ +
                           (partial_ > 0 ? honest_additions(part_count_, response) * partial_ : 0);
  const double budget = outside_sums + cancellation + kStoredFactors * stored_ * (size + 2 * scale) +
                        (kWalkFactor * input_ + 2 * biased_ + usual_sum + worst_sum) * scale +
                        (worst_sum + biased_) * response.related;
  if (!std::isfinite(budget)) return {.value = value, .flags = kUnspecified};

  const double in_line = naive_chain_error(size, response);
  const double in_sums = typical_sum_error(size, response);
  const double common = outside_sums + (is_naive_ ? cancellation : 0);
  const Honest storage = storage_error(size, response);
  return {.value = value,
          .budget = budget,
          .spike = std::min(budget, common + std::max(in_line, kSpikeOverTypical * in_sums) + storage.spike),
          .typical = std::min(budget, common + std::max(in_line, in_sums) + storage.typical),
          .flags = std::max(size, response.related) > largest_ ? kMayBeNonfinite : 0U};
}

}  // namespace ulpfuzz
