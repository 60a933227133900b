#include "kernels/planted/cpu/faults_call.hpp"
#include "kernels/planted/planted.hpp"

namespace ulpfuzz::api {
namespace {

constexpr const char* kText =
#include "kernels/planted/cpu/faults_call.hpp.text"
    ;

const PlantedTargets kTargets(ULPFUZZ_CPU, kText, "");

}  // namespace
}  // namespace ulpfuzz::api
