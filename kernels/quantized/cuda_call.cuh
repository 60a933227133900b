#pragma once

#include "kernels/items/cuda_items_call.cuh"
#include "kernels/quantized/kernels_call.hpp"
