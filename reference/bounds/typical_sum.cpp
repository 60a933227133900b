#include "reference/bounds/typical_sum.hpp"

namespace ulpfuzz {
namespace {

// What tensor cores may lose, relative to the largest partial sum. Each product loses bits when it is
// aligned; each instruction aligns the accumulator and truncates the sum.
struct TensorCoreCuts {
  TensorCoreCuts(const Contract& contract, Index terms) {
    if (!contract.uses_tensor_cores()) return;
    const Index passes = contract.splits_inputs ? 3 : 1;
    alignment = power_of_two(-contract.block_fraction_bits);
    products = static_cast<double>(passes * terms);
    const double truncation = std::max(alignment, unit_roundoff(contract.accumulator, Rounding::toward_zero));
    sums = static_cast<double>(passes * ceil_div(terms, contract.block_terms) + 1) * (alignment + truncation);
  }

  double alignment = 0;
  double products = 0;
  double sums = 0;
};

// Each part costs a pass over the output, so libraries split a sum about as the root of its length. On an
// H100, cuBLAS adds 16 parts in place for 14,336 terms, 58 for 151,936 and at most 264 for a million.
double usual_part_count(const Contract& contract, Index terms) {
  constexpr Index kShortestPart = 32;
  if (contract.partial_count > 0) return static_cast<double>(std::min(terms, contract.partial_count));
  const double parts = std::sqrt(static_cast<double>(terms)) / (contract.naive ? 4 : 8);
  return std::min(std::ceil(parts), static_cast<double>(ceil_div(terms, kShortestPart)));
}

}  // namespace

double proven_depth(const Contract& contract, Index terms) {
  return static_cast<double>(contract.summation_depth > 0 ? std::min(terms, contract.summation_depth)
                                                          : terms);
}

double tensor_core_growth(const Contract& contract, Index terms) {
  const TensorCoreCuts cuts(contract, terms);
  return cuts.products * cuts.alignment + cuts.sums;
}

template <class Real>
TypicalSum<Real>::TypicalSum(const Contract& contract, Index terms) {
  const double depth = proven_depth(contract, terms);
  const double roundoff = unit_roundoff(contract.accumulator, contract.rounding);
  const double line_share = contract.naive ? 1 : kLineShare;
  in_line_ = line_share * depth * roundoff;
  walk_ = kLineShare * kStray * std::sqrt(depth) * roundoff;

  const TensorCoreCuts cuts(contract, terms);
  // A cut loses half a step on average.
  cut_sums_ = std::max<Real>(cuts.sums / 2, contract.rounding == Rounding::toward_zero ? in_line_ : 0);
  cut_products_ = line_share * cuts.products * cuts.alignment;
  cut_product_walk_ = kLineShare * kStray * std::sqrt(cuts.products) * cuts.alignment;
}

template <class Real>
TypicalParts<Real>::TypicalParts(const Contract& contract, Index terms) {
  if (!contract.partial_format || contract.partial_count == 1) return;
  // Partial sums of either sign have every significand, so a rounding errs by 0.425 of its bound.
  constexpr double kWalk = 2.5 * 0.425;
  const double roundoff = unit_roundoff(*contract.partial_format);
  const double parts = usual_part_count(contract, terms);
  count_ = parts;
  of_parts_ = kWalk * roundoff;
  of_additions_ = kWalk * roundoff * std::sqrt(parts / 2);
  // beta * c is one more part, and each is rounded before it is added.
  in_line_ = kLineShare * (parts + 2) * roundoff;
}

template class TypicalSum<double>;
template class TypicalSum<long double>;
template class TypicalParts<double>;
template class TypicalParts<long double>;

}  // namespace ulpfuzz
