#pragma once

#include "kernels/common/math_functions_call.hpp"
#include "kernels/common/optimizer_steps_call.hpp"
#include "kernels/common/rope_call.hpp"

namespace ulpfuzz::api {

template <class Visit>
void for_each_element(const View& x, Visit visit) {
  for (std::int64_t i = 0; i < x.shape[0] && x.shape[1] > 0; ++i) {
    for (std::int64_t j = 0; j < x.shape[1]; ++j) visit(i, j);
  }
}

template <class T, Function kActivation>
void loops_activation_backward(View grad_out, View x, View grad_x) {
  for_each_element(x, [&](std::int64_t i, std::int64_t j) {
    grad_x.at<T>(i, j) = activation_gradient<kActivation>(grad_out.at<T>(i, j), x.at<T>(i, j));
  });
}

template <class T, Function kActivation>
void loops_gated(View gate, View up, View out) {
  for_each_element(gate, [&](std::int64_t i, std::int64_t j) {
    out.at<T>(i, j) = evaluate<kActivation>(gate.at<T>(i, j), T{}) * up.at<T>(i, j);
  });
}

template <class T, Function kActivation>
void loops_gated_backward(View grad_out, View gate, View up, View grad_gate, View grad_up) {
  for_each_element(gate, [&](std::int64_t i, std::int64_t j) {
    grad_gate.at<T>(i, j) =
        activation_gradient<kActivation>(grad_out.at<T>(i, j) * up.at<T>(i, j), gate.at<T>(i, j));
  });
  loops_gated<T, kActivation>(gate, grad_out, grad_up);
}

template <class T>
void loops_rope(View x, View cosines, View sines, View out, bool interleaved) {
  for (std::int64_t item = 0; item < pairs_of(x); ++item) {
    const RotaryPair at(x, item, interleaved);
    at.turn<T>(x, cosines.at<T>(at.position, at.pair), sines.at<T>(at.position, at.pair), out);
  }
}

template <class T>
void loops_sgd(View param, View grad, View momentum_buffer, double lr, double momentum, double dampening,
               double weight_decay, bool nesterov) {
  const SgdStep<T> step(lr, momentum, dampening, weight_decay, nesterov);
  T unused = 0;
  for_each_element(param, [&](std::int64_t i, std::int64_t j) {
    step(param.at<T>(i, j), grad.at<T>(i, j), step.has_momentum ? momentum_buffer.at<T>(i, j) : unused);
  });
}

template <class T>
void loops_adam(View param, View grad, View exp_avg, View exp_avg_sq, double lr, double beta1, double beta2,
                double eps, double weight_decay, bool decoupled, double step_number) {
  const AdamStep<T> step(lr, beta1, beta2, eps, weight_decay, decoupled, step_number);
  for_each_element(param, [&](std::int64_t i, std::int64_t j) {
    step(param.at<T>(i, j), grad.at<T>(i, j), exp_avg.at<T>(i, j), exp_avg_sq.at<T>(i, j));
  });
}

}  // namespace ulpfuzz::api
