// The formula of SiLU and tanh GELU, of their gated forms, and of the gradients of all four.
#pragma once

#include "reference/bounds/formula/formula.hpp"
#include "reference/bounds/intrinsic_bounds.hpp"

namespace ulpfuzz::ops {

// Either activation is x * p(x), where p rises from 0 to 1.
enum class Gate { silu, gelu_tanh };

template <class Math>
class GatedActivation {
 public:
  using Number = typename Math::Number;
  using Size = typename Math::Size;

  ULPFUZZ_PORTABLE GatedActivation(const Math& math, const PlainCase& inputs, ScreenTables& /*tables*/,
                                   Gate gate)
      : math_(math),
        inputs_(inputs),
        is_silu_(gate == Gate::silu),
        is_gradient_(inputs.is_gradient()),
        is_gated_(inputs.has_operand("up")),
        x_(inputs[is_gradient_ ? 1 : 0]) {}

  ULPFUZZ_PORTABLE Number at(int operand, Index position) const {
    const Cell cell(position, x_.shape()[1]);
    const double x = cell.in(x_);
    const Number p = is_silu_ ? sigmoid(math_.input(x)) : normal_share(x);
    if (is_gradient_ && operand != kGradUp)
      return grad_x(cell.in(inputs_[0]), is_gated_ ? cell.in(inputs_[2]) : 1, x, p);
    // Many models write SiLU as x * sigmoid(x). At -Inf the product is NaN and the limit is 0.
    const Number value = math_.with(math_.input(x) * math_.stored(p, is_silu_ ? x_.dtype : DType::f64),
                                    std::isinf(x) && x < 0 ? kUnspecified : 0U);
    if (!is_gated_) return value;
    const double factor = cell.in(inputs_[is_gradient_ ? 0 : 1]);
    return math_.in_any_order(math_.stored(value, x_.dtype) * math_.input(factor), span_of<Size>(x, factor));
  }

 private:
  static constexpr int kGradUp = 4;

  ULPFUZZ_PORTABLE Number sigmoid(const Number& x) const {
    const Number one = math_.exactly(1);
    const bool is_negative = math_.rough(x) < 0;
    const Number small = math_.shifted_exp(is_negative ? x : -x, 0);
    return math_.may_vanish((is_negative ? small : one) / (one + small));
  }

  // sqrt(2 / pi) * (1 + weight * 0.044715 * x^2)
  ULPFUZZ_PORTABLE Number polynomial(double weight, double x) const {
    const Number cubic = math_.constant(0x1.6e4e26d4801f7p-5, 0x1.441355475a31ap-59);
    return math_.constant(0x1.9884533d43651p-1, -0x1.cbc0d30ebfd15p-55) *
           (math_.exactly(1) + math_.exactly(weight) * cubic * math_.input(x) * math_.input(x));
  }

  // (1 + tanh z) / 2, which is sigmoid(2z). The seven roundings behind z move tanh z by less than 4u.
  ULPFUZZ_PORTABLE Number normal_share(double x) const {
    // Past this, p is within 1e-2000 of 0 or 1, and a kernel whose cube overflows must still get that.
    constexpr double kSaturated = 40;
    if (std::fabs(x) > kSaturated) x = x < 0 ? -kSaturated : kSaturated;
    const Number z = math_.input(x) * polynomial(1, x);
    const Number t =
        math_.call([](const auto& at) { return tanh(at); }, math_.rough(z), intrinsic::kTanhRelative);
    return math_.either(sigmoid(z + z), math_.exactly(0.5) * (math_.exactly(1) + math_.rounded_at(t, 4)));
  }

  // The slope is p + x * p'. Autograd stores grad_out * up before it meets the slope.
  ULPFUZZ_PORTABLE Number grad_x(double grad_out, double up, double x, const Number& p) const {
    const Number g = is_gated_ ? math_.stored(math_.product(grad_out, up), x_.dtype) : math_.input(grad_out);
    if (std::isinf(x)) return math_.with(g, kUnspecified);
    const Number spread = p * (math_.exactly(1) - p);
    const Number chain = is_silu_ ? math_.input(x) : math_.input(x) * polynomial(3, x);
    // For GELU, kernels take 2p(1 - p) as (1 - tanh^2 z) / 2, which rounds the square.
    const Number rise = chain * (is_silu_ ? spread : math_.rounded_at(spread + spread, 1));
    // The two terms may be scaled apart, or share the factor p.
    const Number slope = math_.rounded_at(p + rise, 3 * (math_.size(p) + math_.size(rise)));
    // Autograd gives the cube a term of its own, which may underflow before it meets 3x^2.
    const Size of_cube = is_silu_ ? 0 : 1 + span_of<Size>(x, x);
    return math_.in_any_order(g * slope,
                              span_of<Size>(grad_out, up) * (span_of<Size>(math_.size(chain)) + of_cube));
  }

  const Math& math_;
  const PlainCase& inputs_;
  bool is_silu_;
  bool is_gradient_;
  bool is_gated_;
  const TensorView& x_;  // or the gate
};

}  // namespace ulpfuzz::ops
