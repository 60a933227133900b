#pragma once

#include "kernels/common/cuda_items_call.cuh"
#include "kernels/common/quantized_call.hpp"
