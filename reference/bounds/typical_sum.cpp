#include "reference/bounds/typical_sum.hpp"

namespace ulpfuzz {
namespace {

// Each part costs a pass over the output, so libraries split a sum about as the root of its length. On an
// H100, cuBLAS adds 16 parts in place for 14,336 terms, 58 for 151,936 and at most 264 for a million.
double usual_part_count(const Contract& contract, Index terms) {
  constexpr Index kShortestPart = 32;
  if (contract.partial_count > 0) return static_cast<double>(std::min(terms, contract.partial_count));
  const double parts = std::sqrt(static_cast<double>(terms)) / (contract.naive ? 4 : 8);
  return std::min(std::ceil(parts), static_cast<double>(ceil_div(terms, kShortestPart)));
}

}  // namespace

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

template class TypicalParts<double>;
template class TypicalParts<long double>;

}  // namespace ulpfuzz
