// The formula of the activations' gradients.
#pragma once

#include "reference/bounds/formula/formula.hpp"
#include "reference/bounds/intrinsic_bounds.hpp"

namespace ulpfuzz::ops {

enum class Activation { relu, sigmoid, tanh, gelu };

template <class Math>
class ActivationGradient {
 public:
  using Number = typename Math::Number;

  ULPFUZZ_PORTABLE ActivationGradient(const Math& math, const PlainCase& inputs, ScreenTables& /*tables*/,
                                      Activation activation)
      : math_(math), grad_out_(inputs[0]), x_(inputs[1]), activation_(activation) {}

  ULPFUZZ_PORTABLE Number at(int /*operand*/, Index position) const {
    const Cell cell(position, x_.shape()[1]);
    const Number g = math_.input(cell.in(grad_out_));
    const double x = cell.in(x_);
    switch (activation_) {
      case Activation::relu: return of_relu(g, x);
      case Activation::sigmoid: return of_sigmoid(g, x);
      case Activation::tanh: return of_tanh(g, x);
      case Activation::gelu: break;
    }
    return of_gelu(g, x);
  }

 private:
  // A kernel may multiply g by 0 or 1. Whether a NaN or a flushed x passes the gradient is unspecified.
  ULPFUZZ_PORTABLE Number of_relu(const Number& g, double x) const {
    const bool flushed = math_.contract().flush_to_zero && x > 0 && x < min_normal(math_.contract().compute);
    if (std::isnan(x) || flushed) return math_.with(g, kUnspecified);
    return x > 0 ? g : math_.with(math_.exactly(0), std::isfinite(math_.rough(g)) ? 0U : kMayBeNonfinite);
  }

  ULPFUZZ_PORTABLE Number of_sigmoid(const Number& g, double x) const {
    const Number one = math_.exactly(1);
    const Number small = math_.shifted_exp(math_.input(-std::fabs(x)), 0);
    const Number y = math_.stored(math_.may_vanish((x < 0 ? small : one) / (one + small)), x_.dtype);
    return scaled(g, y * (one - y));
  }

  ULPFUZZ_PORTABLE Number of_tanh(const Number& g, double x) const {
    const Number y = math_.stored(
        math_.call([](const auto& at) { return tanh(at); }, x, intrinsic::kTanhRelative), x_.dtype);
    return scaled(g, math_.exactly(1) - y * y);
  }

  // P(Z <= x) + x * density(x). The roundings of erf's argument move it by less than two of its own.
  ULPFUZZ_PORTABLE Number of_gelu(const Number& g, double x) const {
    if (std::isinf(x)) return math_.with(g, kUnspecified);
    const Number half = math_.exactly(0.5);
    const Number error_function = math_.call(
        []<class Real>(const Real& at) {
          using std::sqrt;
          return erf(at / sqrt(Real(2)));
        },
        x);
    const Number below = half * (math_.exactly(1) + math_.rounded_at(error_function, 2));
    const Number at = math_.input(x);
    const Number peak = math_.constant(0x1.9884533d43651p-2, -0x1.cbc0d30ebfd15p-56);  // 1 / sqrt(2 pi)
    return scaled(g, below + math_.in_any_order(at * (peak * exp(-(half * at * at))), 1));
  }

  // A kernel may multiply g by each term of the slope separately.
  ULPFUZZ_PORTABLE Number scaled(const Number& g, const Number& slope) const {
    return math_.in_any_order(g * math_.rounded_at(slope, 2 * math_.size(slope)), 1);
  }

  const Math& math_;
  const TensorView& grad_out_;
  const TensorView& x_;
  Activation activation_;
};

}  // namespace ulpfuzz::ops
