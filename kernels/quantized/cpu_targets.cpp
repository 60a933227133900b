#include "kernels/quantized/targets.hpp"

#include "kernels/quantized/cpu_call.hpp"

namespace ulpfuzz::api {
namespace {

constexpr const char* kQuantizedText =
#include "kernels/quantized/cpu_call.hpp.text"
    ;

const QuantizedTargets kQuantizedTargets("cpu", ULPFUZZ_CPU, kQuantizedText);

}  // namespace
}  // namespace ulpfuzz::api
