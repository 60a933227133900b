#include "reference/bounds/formula/element_math.hpp"

namespace ulpfuzz {
namespace {

bool holds(DType wide, DType narrow) {
  return is_integer(narrow) || (format_of(wide).fraction_bits >= format_of(narrow).fraction_bits &&
                                format_of(wide).exponent_bits >= format_of(narrow).exponent_bits);
}

}  // namespace

template <class Real>
BoundedMath<Real>::BoundedMath(const Contract& contract, const Tensors& inputs)
    : precision_(contract),
      loses_inputs_(contract.flush_to_zero ||
                    std::ranges::any_of(inputs,
                                        [&](const TensorView& input) {
                                          return input.present() && !holds(contract.compute, input.dtype);
                                        })),
      smallest_normal_(min_normal(contract.compute)),
      largest_compute_(max_finite(contract.compute)),
      compute_precision_(format_of(contract.compute).precision()) {
  for (const DTypeNames& each : kDTypes) {
    const DType dtype = each.dtype;
    storages_[row_of(dtype)] = {holds(dtype, contract.compute), unit_roundoff(dtype), min_normal(dtype),
                                max_finite(dtype)};
  }
  if (!contract.input_format) return;
  factors_ = storages_[row_of(*contract.input_format)];
  factors_.roundoff = contract.input_roundoff();
  factors_.smallest_normal = contract.coarse_inputs_below();
}

template <class Real>
Bounded<Real> BoundedMath<Real>::inverse_deviation(const Number& variance, double eps) const {
  const Real total = variance.value + eps;
  Number result{1 / std::sqrt(total), {}, after_absorbing(variance.flags, std::isnan(total)), &precision_};
  if (std::isinf(total)) result.flags |= kUnspecified;
  for (const BoundKind bound : kBounds) {
    const Real slack =
        2 * precision_.roundoff[bound] * (std::fabs(variance.value) + eps) + 2 * precision_.underflow[bound];
    const Real down =
        variance.value >= 0 ? std::min(variance.value, variance.error[bound]) : variance.error[bound];
    const Real lowest = total - down - slack;
    const Real highest = total + variance.error[bound] + slack;
    if (bound == kHonest && lowest <= 0 && highest >= 0) result.flags |= kUnspecified;
    result.error[bound] =
        lowest > 0 ? std::max(1 / std::sqrt(lowest) - result.value, result.value - 1 / std::sqrt(highest))
                   : std::numeric_limits<Real>::infinity();
  }
  return result.round(precision_.library).round(precision_.division);
}

template <class Real>
ULPFUZZ_FLATTEN Bounded<Real> BoundedMath<Real>::sum_of_squares(const Line& values) const {
  Sum squares = scalable_sum();
  for (Index i = 0; i < values.size(); ++i) {
    const Number value = input(values[i]);
    Number square = value * value;
    if (std::isfinite(square.value)) square.flags = 0;  // its overflow is the sum's
    squares.add(square);
  }
  return squares.total();
}

template <class Real>
Bounded<Real> BoundedMath<Real>::rescaled(Number total, Index terms) const {
  if (total.is_exact() || !std::isfinite(total.value)) return total;
  const auto most = static_cast<Real>(proven_depth(contract(), terms));
  // Values in a random order set a new maximum about ln n times, and partial sums merge in a tree.
  const Real usual = std::min(most, static_cast<Real>(4 + std::bit_width(static_cast<std::uint64_t>(terms))));
  const Real each = precision_.library[kProven] + 2 * precision_.roundoff[kProven];
  total.error[kProven] += std::expm1(most * each) * (std::fabs(total.value) + total.error[kProven]);
  // The errors of those factors make a random walk, which matters only where each is large.
  total.error[kHonest] +=
      total.reach() *
      (precision_.has_narrow_compute() ? std::sqrt(usual) * precision_.library[kHonest] : usual * each);
  return total;
}

template class BoundedMath<double>;
template class BoundedMath<long double>;

Precise PreciseMath::sum_of_squares(const Line& values) const {
  return precise_sum(values.size(), [&](Index i) { return product(values[i], values[i]); });
}

}  // namespace ulpfuzz
