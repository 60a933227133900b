#pragma once

#include "kernels/common/math_functions_call.hpp"
#include "kernels/common/optimizer_steps_call.hpp"
#include "kernels/common/rope_call.hpp"
#include "kernels/items/items.hpp"
#include "kernels/planted/formats_call.hpp"

namespace ulpfuzz::api {

inline Index elements_of(const View& x) { return x.shape[0] * x.shape[1]; }

// An element of a contiguous operand.
template <class T = float>
ULPFUZZ_HOST_DEVICE T& flat(const View& x, Index i) {
  return static_cast<T*>(x.data)[i];
}

ULPFUZZ_HOST_DEVICE inline float rectified(float x) { return x < 0 ? 0 : x; }

inline void relu_of_first(Index count, View x, View out, void* stream) {
  for_each_item(count, stream, [=] ULPFUZZ_HOST_DEVICE(Index i) { flat(out, i) = rectified(flat(x, i)); });
}

// Whether rows take more than one tile of 64, and the last holds one element.
inline bool has_lone_tail(const View& x) { return x.shape[1] > 64 && x.shape[1] % 64 == 1; }

inline void exp_log_pow(View x, View y, View out, void* stream) {
  for_each_item(elements_of(x), stream, [=] ULPFUZZ_HOST_DEVICE(Index i) {
    // The mistake: a negative base has no logarithm. It works in double, so that this is the only one.
    flat(out, i) = static_cast<float>(std::exp2(flat(y, i) * std::log2(static_cast<double>(flat(x, i)))));
  });
}

inline void swallows_nan_relu(View x, View out, void* stream) {
  // The mistake: fmax prefers a number to a NaN.
  for_each_item(elements_of(x), stream,
                [=] ULPFUZZ_HOST_DEVICE(Index i) { flat(out, i) = std::fmax(flat(x, i), 0.0F); });
}

inline void skips_tail_relu(View x, View out, void* stream) {
  // The mistake: nothing handles what is left after the whole vectors of 4.
  relu_of_first(elements_of(x) / 4 * 4, x, out, stream);
}

inline void past_end_relu(View x, View out, void* stream) {
  // The mistake: the last vector of 4 is stored whole.
  relu_of_first((elements_of(x) + 3) / 4 * 4, x, out, stream);
}

inline void loads_whole_tiles_relu(View x, View out, void* stream) {
  const Index count = elements_of(x);
  for_each_item((count + 127) / 128 * 128, stream, [=] ULPFUZZ_HOST_DEVICE(Index i) {
    // The mistake: only the store is masked. A compiler keeps a volatile load, as Triton keeps one with no
    // mask.
    const float value = static_cast<const volatile float*>(x.data)[i];
    if (i < count) flat(out, i) = rectified(value);
  });
}

inline void clobbers_input_relu(View x, View out, void* stream) {
  // The mistake: it works in place, and then copies.
  relu_of_first(elements_of(x), x, x, stream);
  for_each_item(elements_of(x), stream, [=] ULPFUZZ_HOST_DEVICE(Index i) { flat(out, i) = flat(x, i); });
}

inline void index_32_bit_relu(View x, View out, void* stream) {
  for_each_item(elements_of(x), stream, [=] ULPFUZZ_HOST_DEVICE(Index item) {
    const Index i = item / x.shape[1];
    const Index j = item % x.shape[1];
    // The mistake: the offset wraps round at 2^32 elements.
    const auto offset = static_cast<std::uint32_t>(i * x.strides[0] + j * x.strides[1]);
    out.at<float>(i, j) = rectified(flat(x, offset));
  });
}

inline void exp_overflows_gelu_tanh(View x, View out, void* stream) {
  for_each_item(elements_of(x), stream, [=] ULPFUZZ_HOST_DEVICE(Index i) {
    const float value = flat(x, i);
    const float power =
        std::exp(static_cast<float>(2 * kGeluScale * (value + kGeluCubic * value * value * value)));
    // The mistake: past x = 10 this form of tanh is Inf / Inf.
    flat(out, i) = value / 2 * (1 + (power - 1) / (power + 1));
  });
}

inline void from_output_silu_backward(View grad_out, View x, View grad_x, void* stream) {
  for_each_item(elements_of(x), stream, [=] ULPFUZZ_HOST_DEVICE(Index i) {
    const auto out = evaluate<Function::silu, double>(flat(x, i), 0);
    // The mistake: the sigmoid is recovered from the result, which at x = 0 is 0 / 0. It works in double, so
    // that this is the only one.
    const double sigmoid = out / flat(x, i);
    flat(grad_x, i) = static_cast<float>(flat(grad_out, i) * (sigmoid + out * (1 - sigmoid)));
  });
}

inline void shared_stride_swiglu(View gate, View up, View out, void* stream) {
  // The mistake: it takes the two for halves of one buffer, which have the same strides.
  up.strides[0] = gate.strides[0];
  up.strides[1] = gate.strides[1];
  for_each_item(elements_of(gate), stream, [=] ULPFUZZ_HOST_DEVICE(Index item) {
    const Index i = item / gate.shape[1];
    const Index j = item % gate.shape[1];
    out.at<float>(i, j) = evaluate<Function::silu>(gate.at<float>(i, j), 0.0F) * up.at<float>(i, j);
  });
}

inline void erf_slope_geglu_backward(View grad_out, View gate, View up, View grad_gate, View grad_up,
                                     void* stream) {
  for_each_item(elements_of(gate), stream, [=] ULPFUZZ_HOST_DEVICE(Index i) {
    // The mistake: this is the slope of the other GELU, which differs by under 0.001.
    flat(grad_gate, i) = activation_gradient<Function::gelu>(flat(grad_out, i) * flat(up, i), flat(gate, i));
    flat(grad_up, i) = evaluate<Function::gelu_tanh>(flat(gate, i), 0.0F) * flat(grad_out, i);
  });
}

inline void position_of_row_rope(View x, View cosines, View sines, View out, bool interleaved, void* stream) {
  for_each_item(pairs_of(x), stream, [=] ULPFUZZ_HOST_DEVICE(Index item) {
    const RotaryPair at(x, item, interleaved);
    // The mistake: it counts rows as if the heads lay inside the positions.
    const Index position = (at.head * x.shape[2] + at.position) / x.shape[1];
    at.turn<float>(x, cosines.at<float>(position, at.pair), sines.at<float>(position, at.pair), out);
  });
}

inline void rereads_input_rope(View x, View cosines, View sines, View out, bool interleaved, void* stream) {
  for_each_item(pairs_of(x), stream, [=] ULPFUZZ_HOST_DEVICE(Index item) {
    const RotaryPair at(x, item, interleaved);
    const auto of = [&](const View& tensor, Index d) -> float& {
      return tensor.at<float>(at.batch, at.head, at.position, d);
    };
    const float cosine = cosines.at<float>(at.position, at.pair);
    const float sine = sines.at<float>(at.position, at.pair);
    of(out, at.first) = of(x, at.first) * cosine - of(x, at.second) * sine;
    // The mistake: in place, the first of the pair has by now been turned.
    of(out, at.second) = of(x, at.second) * cosine + of(x, at.first) * sine;
  });
}

inline void eps_in_half_adam(View param, View grad, View exp_avg, View exp_avg_sq, double lr, double beta1,
                             double beta2, double eps, double weight_decay, bool decoupled,
                             double step_number, void* stream) {
  // The mistake: eps is kept in the parameters' dtype, where 1e-8 is 0.
  const AdamStep<float> step(lr, beta1, beta2, Half(static_cast<float>(eps)).value(), weight_decay, decoupled,
                             step_number);
  for_each_item(elements_of(param), stream, [=] ULPFUZZ_HOST_DEVICE(Index i) {
    float value = flat<Half>(param, i).value();
    float mean = flat<Half>(exp_avg, i).value();
    float square = flat<Half>(exp_avg_sq, i).value();
    step(value, flat<Half>(grad, i).value(), mean, square);
    flat<Half>(param, i) = Half(value);
    flat<Half>(exp_avg, i) = Half(mean);
    flat<Half>(exp_avg_sq, i) = Half(square);
  });
}

}  // namespace ulpfuzz::api
