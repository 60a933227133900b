#pragma once

#include "kernels/common/math_functions_call.hpp"
#include "kernels/common/optimizer_steps_call.hpp"
#include "kernels/cuda/rows_call.cuh"

namespace ulpfuzz::api {

// Makes the matrices one long row each if they are all contiguous, so that narrow ones are read in packs too.
template <class... Views>
void join_rows(Views&... views) {
  const auto is_contiguous = [](const View& view) {
    return view.data == nullptr || (view.strides[1] == 1 && view.strides[0] == view.shape[1]);
  };
  if (!(is_contiguous(views) && ...)) return;
  ((views = {views.data, {1, views.shape[0] * views.shape[1]}, {0, 1}}), ...);
}

template <class T, class Program>
void run_elements(const Program& program, const View& x, void* stream) {
  run_rows<T>(program, split_of<T>(x, Walk::in_short_parts), 0, Result::per_element, nullptr, stream);
}

template <class T, Function kActivation>
struct GradientProgram {
  __device__ void operator()(Row<T>& row) const {
    const auto gradient = [](float grad, float value) {
      return activation_gradient<kActivation>(grad, value);
    };
    row.write(row.of(grad_x), gradient, row.of(grad_out), row.of(x));
  }
  View grad_out, x, grad_x;
};

template <class T, Function kActivation>
void cuda_activation_backward(View grad_out, View x, View grad_x, void* stream) {
  join_rows(grad_out, x, grad_x);
  run_elements<T>(GradientProgram<T, kActivation>{grad_out, x, grad_x}, x, stream);
}

template <class T, Function kActivation>
struct GatedProgram {
  __device__ void operator()(Row<T>& row) const {
    const auto gated = [](float value, float factor) { return evaluate<kActivation>(value, 0.0F) * factor; };
    row.write(row.of(out), gated, row.of(gate), row.of(up));
  }
  View gate, up, out;
};

template <class T, Function kActivation>
void cuda_gated(View gate, View up, View out, void* stream) {
  join_rows(gate, up, out);
  run_elements<T>(GatedProgram<T, kActivation>{gate, up, out}, gate, stream);
}

template <class T, Function kActivation>
struct GateGradientProgram {
  __device__ void operator()(Row<T>& row) const {
    const auto gradient = [](float grad, float value, float factor) {
      return activation_gradient<kActivation>(grad * factor, value);
    };
    row.write(row.of(grad_gate), gradient, row.of(grad_out), row.of(gate), row.of(up));
  }
  View grad_out, gate, up, grad_gate;
};

template <class T, Function kActivation>
void cuda_gated_backward(View grad_out, View gate, View up, View grad_gate, View grad_up, void* stream) {
  cuda_gated<T, kActivation>(gate, grad_out, grad_up, stream);
  join_rows(grad_out, gate, up, grad_gate);
  run_elements<T>(GateGradientProgram<T, kActivation>{grad_out, gate, up, grad_gate}, gate, stream);
}

// SGD has no second state, and perhaps no first.
template <class T, class Step>
struct StepProgram {
  __device__ void operator()(Row<T>& row) const {
    const Line<T> lines[] = {row.of(param), row.of(first), row.of(second)};
    const auto update = [&](Index j, int count, const Pack<T>* packs) {
      Pack<T> results[3];
#pragma unroll
      for (int e = 0; e < Pack<T>::kSize; ++e) {
        float values[] = {float(packs[0].at[e]), float(packs[1].at[e]), float(packs[2].at[e])};
        if constexpr (std::is_same_v<Step, SgdStep<float>>) {
          step(values[0], float(packs[3].at[e]), values[1]);
        } else {
          step(values[0], float(packs[3].at[e]), values[1], values[2]);
        }
        for (int i = 0; i < 3; ++i) results[i].at[e] = T(values[i]);
      }
#pragma unroll
      for (int i = 0; i < 3; ++i) lines[i].write(j, count, results[i]);
    };
    row.for_each_pack(update, lines[0], lines[1], lines[2], row.of(grad));
  }
  View param, grad, first, second;
  Step step;
};

template <class T>
void cuda_sgd(View param, View grad, View momentum_buffer, double lr, double momentum, double dampening,
              double weight_decay, bool nesterov, void* stream) {
  join_rows(param, grad, momentum_buffer);
  const SgdStep<float> step(lr, momentum, dampening, weight_decay, nesterov);
  run_elements<T>(StepProgram<T, SgdStep<float>>{param, grad, momentum_buffer, {}, step}, param, stream);
}

template <class T>
void cuda_adam(View param, View grad, View exp_avg, View exp_avg_sq, double lr, double beta1, double beta2,
               double eps, double weight_decay, bool decoupled, double step_number, void* stream) {
  join_rows(param, grad, exp_avg, exp_avg_sq);
  const AdamStep<float> step(lr, beta1, beta2, eps, weight_decay, decoupled, step_number);
  run_elements<T>(StepProgram<T, AdamStep<float>>{param, grad, exp_avg, exp_avg_sq, step}, param, stream);
}

}  // namespace ulpfuzz::api
