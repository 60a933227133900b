#pragma once

#include "kernels/items/cpu_items_call.hpp"
#include "kernels/quantized/kernels_call.hpp"
