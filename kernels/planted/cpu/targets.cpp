#include "kernels/planted/cpu/faults_call.hpp"
#include "kernels/planted/planted.hpp"

namespace ulpfuzz::api {
namespace {

constexpr const char* kItemsText =
#include "kernels/planted/cpu_items_call.hpp.text"
    ;
constexpr const char* kFaultsText =
#include "kernels/planted/cpu/faults_call.hpp.text"
    ;

const PlantedTargets kTargets(ULPFUZZ_CPU, kItemsText, kFaultsText, "");

}  // namespace
}  // namespace ulpfuzz::api
