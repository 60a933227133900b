#include "kernels/common/quantized_targets.hpp"

#include "kernels/cpu/loops/quantized_call.hpp"

namespace ulpfuzz::api {
namespace {

constexpr const char* kQuantizedText =
#include "kernels/cpu/loops/quantized_call.hpp.text"
    ;

const QuantizedTargets kQuantizedTargets("cpu", ULPFUZZ_CPU, kQuantizedText);

}  // namespace
}  // namespace ulpfuzz::api
