#include "kernels/quantized/targets.hpp"

#include "kernels/quantized/cuda_call.cuh"

namespace ulpfuzz::api {
namespace {

constexpr const char* kQuantizedText =
#include "kernels/quantized/cuda_call.cuh.text"
    ;

const QuantizedTargets kQuantizedTargets("cuda", ULPFUZZ_CUDA, kQuantizedText);

}  // namespace
}  // namespace ulpfuzz::api
