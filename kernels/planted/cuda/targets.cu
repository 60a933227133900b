#include "kernels/planted/cuda/faults_call.cuh"
#include "kernels/planted/planted.hpp"

namespace ulpfuzz::api {
namespace {

constexpr const char* kItemsText =
#include "kernels/cuda/launch_call.cuh.text"
#include "kernels/planted/cuda_items_call.cuh.text"
    ;
constexpr const char* kFaultsText =
#include "kernels/planted/cuda/faults_call.cuh.text"
    ;

const PlantedTargets kTargets(ULPFUZZ_CUDA, kItemsText, kFaultsText, "--extended-lambda");

}  // namespace
}  // namespace ulpfuzz::api
