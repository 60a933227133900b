#include "kernels/cuda/math_targets.cuh"

namespace ulpfuzz::api {
namespace {

const LibraryVersion kVersion("nvcc " + std::to_string(__CUDACC_VER_MAJOR__) + "." +
                              std::to_string(__CUDACC_VER_MINOR__) + "." +
                              std::to_string(__CUDACC_VER_BUILD__));
const MathTargets<Build::precise> kTargets;

}  // namespace
}  // namespace ulpfuzz::api
