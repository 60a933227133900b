#pragma once

#include <cmath>

#include "ulpfuzz/view.hpp"

namespace ulpfuzz::api {

enum class Function {
  exp,
  log,
  pow,
  sqrt,
  rsqrt,
  div,
  sin,
  cos,
  tanh,
  erf,
  sigmoid,
  gelu,
  relu,
  silu,
  gelu_tanh
};

constexpr const char* name_of(Function function) {
  constexpr const char* kNames[] = {"exp",  "log", "pow",     "sqrt", "rsqrt", "div",  "sin",      "cos",
                                    "tanh", "erf", "sigmoid", "gelu", "relu",  "silu", "gelu_tanh"};
  return kNames[static_cast<int>(function)];
}

// The operand that a function's second argument is read from.
constexpr const char* second_operand(Function function) {
  return function == Function::pow || function == Function::div ? "y" : "x";
}

// Tanh GELU's argument is kGeluScale * (x + kGeluCubic * x^3).
constexpr double kGeluScale = M_2_SQRTPI * M_SQRT1_2;
constexpr double kGeluCubic = 0.044715;

// Static, because nvcc compiles it with and without fast math into one module.
template <Function kFunction, class Real>
static ULPFUZZ_HOST_DEVICE Real evaluate(Real x, [[maybe_unused]] Real y) {
  switch (kFunction) {
    case Function::exp: return std::exp(x);
    case Function::log: return std::log(x);
    case Function::pow: return std::pow(x, y);
    case Function::sqrt: return std::sqrt(x);
#ifdef __CUDA_ARCH__
    case Function::rsqrt: return ::rsqrt(x);
#else
    case Function::rsqrt: return 1 / std::sqrt(x);
#endif
    case Function::div: return x / y;
    case Function::sin: return std::sin(x);
    case Function::cos: return std::cos(x);
    case Function::tanh: return std::tanh(x);
    case Function::erf: return std::erf(x);
    case Function::sigmoid: return 1 / (1 + std::exp(-x));
    case Function::gelu: return x * Real{0.5} * (1 + std::erf(x * static_cast<Real>(M_SQRT1_2)));
    case Function::silu: return x / (1 + std::exp(-x));
    case Function::gelu_tanh:
      return x * Real{0.5} *
             (1 + std::tanh(static_cast<Real>(kGeluScale) * (x + static_cast<Real>(kGeluCubic) * x * x * x)));
    case Function::relu: break;
  }
  return x < 0 ? 0 : x;
}

template <Function kFunction, class T>
ULPFUZZ_HOST_DEVICE T activation_gradient(T grad_out, T x) {
  if constexpr (kFunction == Function::relu) {
    return x <= 0 ? 0 : grad_out;
  } else if constexpr (kFunction == Function::sigmoid) {
    const T y = 1 / (1 + std::exp(-x));
    return grad_out * ((1 - y) * y);
  } else if constexpr (kFunction == Function::tanh) {
    const T y = std::tanh(x);
    return grad_out * (1 - y * y);
  } else if constexpr (kFunction == Function::silu) {
    const T y = 1 / (1 + std::exp(-x));
    return grad_out * (y * (1 + x * (1 - y)));
  } else if constexpr (kFunction == Function::gelu_tanh) {
    const T square = static_cast<T>(kGeluCubic) * x * x;
    const T t = std::tanh(static_cast<T>(kGeluScale) * (x + square * x));
    return grad_out * ((1 + t) / 2 + x / 2 * (1 - t * t) * (static_cast<T>(kGeluScale) * (1 + 3 * square)));
  } else {
    static_assert(kFunction == Function::gelu);
    const T below = (1 + std::erf(x * static_cast<T>(M_SQRT1_2))) / 2;
    const T density = std::exp(-x * x / 2) * static_cast<T>(M_2_SQRTPI * M_SQRT1_2 / 2);
    return grad_out * (below + x * density);
  }
}

}  // namespace ulpfuzz::api
