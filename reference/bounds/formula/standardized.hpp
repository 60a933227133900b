// Values brought to mean 0 and deviation 1, and the gradient through that: what the norm layers share.
#pragma once

#include "reference/bounds/formula/math.hpp"

namespace ulpfuzz {

template <class Math>
struct Standardized {
  using Number = typename Math::Number;
  using Size = typename Math::Size;

  ULPFUZZ_PORTABLE static Standardized of(const Math& math, const Moments<Number>& moments, double eps) {
    return {&math, moments.mean, math.inverse_deviation(moments.variance, eps)};
  }

  // RMS norm takes no mean away.
  ULPFUZZ_PORTABLE static Standardized of(const Math& math, const Line& x, bool centres, double eps) {
    return of(math,
              centres ? math.moments(x)
                      : Moments<Number>{math.exactly(0), math.sum_of_squares(x) / math.scalar(x.size())},
              eps);
  }

  ULPFUZZ_PORTABLE Size operands(double x) const { return std::fabs(x) + math->size(mean); }

  // The roundings are also those of the folded form x * scale + shift, which is the less accurate one.
  ULPFUZZ_PORTABLE Number value(double x) const {
    return math->rounded_at(math->input(x) - mean, 3 * operands(x)) * invstd;
  }

  // Frameworks may round the value to its dtype before they scale it; `dtype` says to which.
  ULPFUZZ_PORTABLE Number scaled(double x, double weight, double bias, DType dtype) const {
    const Number product = math->in_any_order(math->stored(value(x), dtype) * math->input(weight),
                                              span_of<Size>(operands(x), math->size(invstd), weight));
    // The folded form's shift, bias - mean * scale, can be larger than any result.
    return math->by_way_of(math->rounded_at(product + math->input(bias), std::fabs(bias)),
                           std::fabs(bias) + operands(x) * math->size(invstd) * std::fabs(weight));
  }

  const Math* math = nullptr;
  Number mean;
  Number invstd;
};

// With g = grad_out * weight and y the standardized values: grad_x = invstd * (g - mean(g) - y * mean(g *
// y)).
template <class Math>
class StandardizedGradient {
 public:
  using Number = typename Math::Number;
  using Size = typename Math::Size;

  StandardizedGradient() = default;

  ULPFUZZ_PORTABLE StandardizedGradient(const Standardized<Math>& forward, const Line& grad_out,
                                        const Line& x, const Line& weight, bool centres,
                                        DType unscaled_dtype = DType::f64)
      : forward_(forward), unscaled_dtype_(unscaled_dtype) {
    const Math& math = *forward_.math;
    auto gradients = math.sum(Honest::in_blocks);
    auto projections = math.sum(Honest::in_blocks);
    gradients.allow_running_mean();
    Size largest_gradient = 1;
    Size largest_operands = 1;
    for (Index i = 0; i < x.size(); ++i) {
      const Number g = math.stored(math.product(grad_out[i], weight[i]), unscaled_dtype_);
      gradients.add(g);
      projections.add(g * forward_.value(x[i]));
      largest_gradient = std::max(largest_gradient, span_of<Size>(grad_out[i], weight[i]));
      largest_operands = std::max(largest_operands, forward_.operands(x[i]));
    }
    // The sums may be taken over x - mean, and meet the powers of invstd only afterwards.
    const Size invstd = math.size(forward_.invstd);
    const Size sum_span = span_of<Size>(x.size(), largest_gradient, largest_operands, invstd);
    span_ = sum_span * span_of<Size>(largest_operands, invstd, invstd);
    gradient_sum_ = centres ? gradients.total() : math.exactly(0);
    projection_sum_ = math.in_any_order(projections.total(), sum_span);
    mean_gradient_ = gradient_sum_ / math.scalar(x.size());
    mean_projection_ = projection_sum_ / math.scalar(x.size());
  }

  ULPFUZZ_PORTABLE const Number& gradient_sum() const { return gradient_sum_; }
  ULPFUZZ_PORTABLE const Number& projection_sum() const { return projection_sum_; }

  // `weight` is that of this element, and `scale` one that all of them share.
  ULPFUZZ_PORTABLE Number grad_x(double grad_out, double x, double weight, double scale) const {
    const Math& math = *forward_.math;
    const Number g = math.stored(math.input(grad_out) * math.input(weight), unscaled_dtype_);
    const Number along = forward_.value(x) * mean_projection_;
    // Each of the three terms may be scaled on its own.
    const Number residual = math.rounded_at(
        g - mean_gradient_ - along, 5 * (math.size(g) + math.size(mean_gradient_) + math.size(along)));
    return math.in_any_order(residual * forward_.invstd * math.input(scale), span_ * span_of<Size>(scale));
  }

 private:
  Standardized<Math> forward_;
  DType unscaled_dtype_ = DType::f64;  // of the value before its weight, and so of that value's gradient
  Number gradient_sum_;
  Number projection_sum_;
  Number mean_gradient_;
  Number mean_projection_;
  Size span_ = 1;
};

}  // namespace ulpfuzz
