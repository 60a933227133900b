#pragma once

#include "kernels/common/rope_call.hpp"
#include "kernels/cuda/launch_call.cuh"

namespace ulpfuzz::api {

template <class T>
__global__ void turn_pairs(View x, View cosines, View sines, View out, bool interleaved) {
  for (Index item = first_thread_item(); item < pairs_of(x); item += grid_threads()) {
    const RotaryPair at(x, item, interleaved);
    at.turn<T>(x, Wide<T>(cosines.at<T>(at.position, at.pair)), Wide<T>(sines.at<T>(at.position, at.pair)),
               out);
  }
}

template <class T>
void cuda_rope(View x, View cosines, View sines, View out, bool interleaved, void* stream) {
  launch(turn_pairs<T>, thread_for_each(pairs_of(x)), stream, x, cosines, sines, out, interleaved);
}

}  // namespace ulpfuzz::api
