#pragma once

#include "kernels/common/cpu_items_call.hpp"
#include "kernels/common/quantized_call.hpp"
