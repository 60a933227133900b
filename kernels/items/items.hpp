// Twins share their source: for_each_item is a loop on the CPU, and a thread for each item on the GPU.
#pragma once

#ifdef __CUDACC__
#include "kernels/items/cuda_items_call.cuh"
#else
#include "kernels/items/cpu_items_call.hpp"
#endif
