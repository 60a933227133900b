#include "kernels/planted/cuda/faults_call.cuh"
#include "kernels/planted/planted.hpp"

namespace ulpfuzz::api {
namespace {

constexpr const char* kText =
#include "kernels/planted/cuda/faults_call.cuh.text"
    ;

const PlantedTargets kTargets(ULPFUZZ_CUDA, kText, "--extended-lambda");

}  // namespace
}  // namespace ulpfuzz::api
