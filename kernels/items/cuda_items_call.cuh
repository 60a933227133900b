#pragma once

#include "kernels/cuda/launch_call.cuh"

namespace ulpfuzz::api {

template <class Body>
__global__ void item_kernel(Index count, Body body) {
  for (Index item = first_thread_item(); item < count; item += grid_threads()) body(item);
}

template <class Body>
void for_each_item(Index count, void* stream, Body body) {
  launch(item_kernel<Body>, thread_for_each(count), stream, count, body);
}

}  // namespace ulpfuzz::api
