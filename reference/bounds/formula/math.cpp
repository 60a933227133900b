#include "reference/bounds/formula/math.hpp"

namespace ulpfuzz {
namespace {

bool holds(DType wide, DType narrow) {
  return is_integer(narrow) || (format_of(wide).fraction_bits >= format_of(narrow).fraction_bits &&
                                format_of(wide).max_exponent() >= format_of(narrow).max_exponent() &&
                                (is_integer(wide) || min_subnormal(wide) <= min_subnormal(narrow)));
}

}  // namespace

template <class Real, bool kScreens>
BoundedMath<Real, kScreens>::BoundedMath(const Contract& contract, const Tensors& inputs)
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

template BoundedMath<double>::BoundedMath(const Contract&, const Tensors&);
template BoundedMath<long double>::BoundedMath(const Contract&, const Tensors&);
template ScreenMath::BoundedMath(const Contract&, const Tensors&);

Precise PreciseMath::sum_of_squares(const Line& values) const {
  return precise_sum(values.size(), [&](Index i) { return product(values[i], values[i]); });
}

Moments<Precise> PreciseMath::moments(const Line& values) const {
  const Index count = values.size();
  const Precise mean = precise_sum(count, [&](Index i) { return values[i]; }) / scalar(count);
  const auto square = [&](Index i) {
    const Precise deviation = values[i] - mean;
    return deviation * deviation;
  };
  return {mean, precise_sum(count, square) / scalar(count)};
}

}  // namespace ulpfuzz
