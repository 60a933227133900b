#include "reference/bounds/formula/sums.hpp"

namespace ulpfuzz {
namespace {

// Too few terms to tell from them whether their rounding errors cancel.
constexpr Index kShortChain = 1024;

}  // namespace

double naive_depth(const Contract& contract, Index terms, const RoundingBias& bias, double largest_sum) {
  const double step = 2 * unit_roundoff(contract.accumulator) * largest_sum;
  const double depth = proven_depth(contract, terms);
  if (terms <= kShortChain) return depth;
  return std::min({depth, depth * bias.share(step) + kSumDeviations * std::sqrt(depth),
                   kLargestChainError / unit_roundoff(contract.accumulator)});
}

}  // namespace ulpfuzz
