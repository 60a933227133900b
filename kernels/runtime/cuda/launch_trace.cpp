#include "kernels/runtime/cuda/launch_trace.hpp"

#ifdef ULPFUZZ_CUPTI_PATH

#include <cupti.h>

#include <utility>

#include "core/error.hpp"
#include "kernels/runtime/shared_library.hpp"

namespace ulpfuzz {
namespace {

constexpr std::size_t kMostLaunchesKept = 64;

thread_local std::vector<Launch> traced_launches;

// By its versioned name on the library path, else where the build found it.
void* cupti_symbol(const char* name) {
  try {
    return load_symbol("libcupti.so." + std::to_string(CUDA_VERSION / 1000), name);
  } catch (const EnvironmentError&) {
    if (!std::filesystem::exists(ULPFUZZ_CUPTI_PATH)) throw;
    return load_symbol(ULPFUZZ_CUPTI_PATH, name);
  }
}

template <class Parameters>
std::array<unsigned, 3> grid_of(const Parameters* parameters) {
  return {parameters->gridDimX, parameters->gridDimY, parameters->gridDimZ};
}

void CUPTIAPI record_launch(void* /*user*/, CUpti_CallbackDomain /*domain*/, CUpti_CallbackId id,
                            const void* data) {
  const auto& call = *static_cast<const CUpti_CallbackData*>(data);
  if (call.callbackSite != CUPTI_API_ENTER || call.symbolName == nullptr) return;
  if (traced_launches.size() == kMostLaunchesKept) return;
  const bool extended =
      id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx || id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz;
  // The other launch calls all begin with the function and its grid.
  traced_launches.push_back(
      {call.symbolName,
       extended ? grid_of(static_cast<const cuLaunchKernelEx_params*>(call.functionParams)->config)
                : grid_of(static_cast<const cuLaunchKernel_params*>(call.functionParams))});
}

std::string subscribe() {
  const auto subscribe_to = reinterpret_cast<decltype(&cuptiSubscribe)>(cupti_symbol("cuptiSubscribe"));
  const auto enable = reinterpret_cast<decltype(&cuptiEnableCallback)>(cupti_symbol("cuptiEnableCallback"));
  CUpti_SubscriberHandle subscriber = nullptr;  // kept until the process ends
  CUptiResult status = subscribe_to(&subscriber, record_launch, nullptr);
  for (const CUpti_CallbackId id :
       {CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz,
        CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz,
        CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel,
        CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz}) {
    if (status == CUPTI_SUCCESS) status = enable(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  }
  if (status == CUPTI_SUCCESS) return "";
  return "CUPTI refuses with error " + std::to_string(status) + ", as it does beside a profiler";
}

}  // namespace

std::string launch_trace_problem() {
  try {
    cupti_symbol("cuptiSubscribe");
    return "";
  } catch (const EnvironmentError& error) {
    return error.what();
  }
}

std::string start_launch_trace() {
  const std::string problem = launch_trace_problem();
  return problem.empty() ? subscribe() : problem;
}

std::vector<Launch> take_traced_launches() { return std::exchange(traced_launches, {}); }

}  // namespace ulpfuzz

#else

namespace ulpfuzz {

std::string launch_trace_problem() { return "this build of ulpfuzz was made without CUPTI"; }
std::string start_launch_trace() { return launch_trace_problem(); }
std::vector<Launch> take_traced_launches() { return {}; }

}  // namespace ulpfuzz

#endif
