// Compiled with --use_fast_math.
#include "kernels/cuda/math_targets.cuh"

namespace ulpfuzz::api {
namespace {

const MathTargets<Build::fast> kTargets;

}  // namespace
}  // namespace ulpfuzz::api
