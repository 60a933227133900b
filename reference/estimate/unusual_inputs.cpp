#include "reference/estimate/unusual_inputs.hpp"

#include <algorithm>
#include <cmath>

#include "reference/bounds/rounding_bias.hpp"
#include "reference/bounds/typical_sum.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kShortestTellingLine = 256;

// Terms made from values that span more, as products or as exponentials, may be lost beside the largest.
constexpr double kWidestPlainValue = 8;

DType narrowest_range(const Contract& contract) {
  return max_finite(contract.accumulator) < max_finite(contract.compute) ? contract.accumulator
                                                                         : contract.compute;
}

// The fourth power of a larger number overflows.
double huge_from(const Contract& contract) {
  return power_of_two((format_of(narrowest_range(contract)).max_exponent() + 1) / 4);
}

// `relative_step` is the spacing of the whole sum over the size of one term.
double bias_along(const double* first, Index count, Index stride, double relative_step) {
  RoundingBias bias;
  double squares = 0;
  double largest = 0;
  double terms = 0;
  for (Index i = 0; i < count; ++i) {
    const double value = first[i * stride];
    if (value == 0 || !std::isfinite(value)) continue;
    bias.add(value);
    squares += value * value;
    largest = std::max(largest, std::fabs(value));
    ++terms;
  }
  if (terms == 0) return 0;
  const double usual = std::sqrt(squares / terms);
  return largest > kWidestPlainValue * std::min(1.0, usual) ? 1 : bias.share(relative_step * usual);
}

}  // namespace

double usual_inputs_below(const Contract& contract) {
  if (contract.algorithm != Algorithm::unshifted_exp) return huge_from(contract);
  return std::min(huge_from(contract), std::log(max_finite(narrowest_range(contract))) / 2);
}

bool is_unusual(const OperandSpec& operand, double value, double largest_usual) {
  if (operand.content == Content::labels) return false;
  return !(std::fabs(value) <= largest_usual) && !(operand.content == Content::logits && value == -HUGE_VAL);
}

unsigned input_flags(const Op& op, const Arguments& given, const Contract& contract) {
  const double largest_usual = usual_inputs_below(contract);
  const double huge = huge_from(contract);
  unsigned flags = 0;
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    const OperandSpec& spec = op.schema().operands[operand];
    for (const double value : given.tensors[operand]) {
      if (!is_unusual(spec, value, largest_usual)) continue;
      if (!std::isfinite(value)) {
        flags |= kOutsideDomain;
      } else {
        flags |= kAvoidableOverflow | (std::fabs(value) > huge ? kMayBeNonfinite : 0U);
      }
    }
  }
  // Beside huge numbers, overflow is the likelier cause.
  return (flags & kMayBeNonfinite) != 0 ? flags & ~kOutsideDomain : flags;
}

// The terms are not known, but equal inputs make equal terms. A sum may run along any axis, or over all.
double rounding_bias_of(const Op& op, const Case& test_case, const Arguments& given, const Contract& contract,
                        Index terms) {
  if (terms < 4 * kShortestTellingLine) return terms > 1 ? 1 : 0;
  const double step = 2 * unit_roundoff(contract.accumulator) * proven_depth(contract, terms);
  double bias = 0;
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    const std::vector<double>& values = given.tensors[operand];
    if (!is_read(op.access(test_case, operand)) || op.schema().operands[operand].content == Content::labels)
      continue;
    bias = std::max(bias, bias_along(values.data(), std::ssize(values), 1, step));
    Index stride = std::ssize(values);
    for (const Index extent : op.geometry(test_case, operand).shape) {
      if (stride == 0) break;
      stride /= extent;
      for (Index line = 0; extent >= kShortestTellingLine && line < std::ssize(values) / extent && bias < 1;
           ++line) {
        const Index start = line / stride * stride * extent + line % stride;
        bias = std::max(bias, bias_along(&values[start], extent, stride, step));
      }
    }
  }
  return bias;
}

}  // namespace ulpfuzz
