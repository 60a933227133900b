#include "kernels/common/quantized_targets.hpp"

#include "kernels/cuda/quantized_call.cuh"

namespace ulpfuzz::api {
namespace {

constexpr const char* kQuantizedText =
#include "kernels/cuda/quantized_call.cuh.text"
    ;

const QuantizedTargets kQuantizedTargets("cuda", ULPFUZZ_CUDA, kQuantizedText);

}  // namespace
}  // namespace ulpfuzz::api
