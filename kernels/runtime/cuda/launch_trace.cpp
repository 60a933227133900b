#include "kernels/runtime/cuda/launch_trace.hpp"

#ifdef ULPFUZZ_CUPTI_PATH

#include <cuda_runtime_api.h>
#include <cupti.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/error.hpp"
#include "kernels/runtime/shared_library.hpp"

namespace ulpfuzz {
namespace {

constexpr std::size_t kMostLaunchesKept = 64;

thread_local std::vector<Launch> traced_launches;

// The call whose streams this thread is following.
struct FollowedCall {
  explicit FollowedCall(void* own) : own_stream(own) { current = this; }
  FollowedCall(const FollowedCall&) = delete;
  FollowedCall& operator=(const FollowedCall&) = delete;
  ~FollowedCall() { current = nullptr; }

  static inline thread_local FollowedCall* current = nullptr;
  void* own_stream;
  SideStreams streams;
};

SideStreams& followed() { return FollowedCall::current->streams; }

// By its versioned name on the library path, else where the build found it.
void* cupti_symbol(const char* name) {
  try {
    return load_symbol("libcupti.so." + std::to_string(CUDA_VERSION / 1000), name);
  } catch (const EnvironmentError&) {
    if (!std::filesystem::exists(ULPFUZZ_CUPTI_PATH)) throw;
    return load_symbol(ULPFUZZ_CUPTI_PATH, name);
  }
}

// Null for a stream that is ordered with the default one, as a lane's work is wherever a target may use that.
SideStreams::Stream side(CUstream stream) {
  if (stream == nullptr || stream == FollowedCall::current->own_stream || stream == CU_STREAM_LEGACY ||
      stream == CU_STREAM_PER_THREAD)
    return nullptr;
  unsigned flags = 0;
  if (cudaStreamGetFlags(stream, &flags) != cudaSuccess) {
    std::ignore = cudaGetLastError();  // the call that is being traced reports a bad stream itself
    return nullptr;
  }
  return (flags & cudaStreamNonBlocking) != 0 ? stream : nullptr;
}

template <class Parameters>
const Parameters& parameters_of(const CUpti_CallbackData& call) {
  return *static_cast<const Parameters*>(call.functionParams);
}

template <class Configuration>
void note_launch(const CUpti_CallbackData& call, const Configuration& launch) {
  if (call.symbolName == nullptr) return;
  if (FollowedCall::current != nullptr) followed().queue(side(launch.hStream), call.symbolName);
  if (traced_launches.size() < kMostLaunchesKept)
    traced_launches.push_back({call.symbolName, {launch.gridDimX, launch.gridDimY, launch.gridDimZ}});
}

template <class Parameters>
void note_other_work(const CUpti_CallbackData& call) {
  followed().queue(side(parameters_of<Parameters>(call).hStream), call.functionName);
}

template <class Parameters>
void note_synchronization(const CUpti_CallbackData& call) {
  followed().synchronize(side(parameters_of<Parameters>(call).hStream));
}

// Each call in a row begins with the same parameters. A query counts as a wait, as it may be one of many.
struct TracedCalls {
  std::vector<CUpti_CallbackId> ids;
  void (*note)(const CUpti_CallbackData& call);
  bool is_launch = false;
};

#define ULPFUZZ_ID(name) CUPTI_DRIVER_TRACE_CBID_##name
#define ULPFUZZ_IDS(name) ULPFUZZ_ID(name), ULPFUZZ_ID(name##_ptsz)

const std::vector<TracedCalls>& traced_calls() {
  using Call = const CUpti_CallbackData&;
  // Never destroyed, since libraries still call the driver while the process exits.
  static const auto& calls = *new std::vector<TracedCalls>{
      {{ULPFUZZ_IDS(cuLaunchKernel), ULPFUZZ_IDS(cuLaunchCooperativeKernel)},
       [](Call call) { note_launch(call, parameters_of<cuLaunchKernel_params>(call)); },
       true},
      {{ULPFUZZ_IDS(cuLaunchKernelEx)},
       [](Call call) { note_launch(call, *parameters_of<cuLaunchKernelEx_params>(call).config); },
       true},
      {{ULPFUZZ_IDS(cuMemcpyAsync), ULPFUZZ_IDS(cuMemcpyDtoDAsync_v2)},
       note_other_work<cuMemcpyAsync_params>},
      {{ULPFUZZ_IDS(cuGraphLaunch)}, note_other_work<cuGraphLaunch_params>},
      {{ULPFUZZ_IDS(cuEventRecord), ULPFUZZ_IDS(cuEventRecordWithFlags)},
       [](Call call) {
         const auto& record = parameters_of<cuEventRecord_params>(call);
         followed().record(record.hEvent, side(record.hStream));
       }},
      {{ULPFUZZ_IDS(cuStreamWaitEvent)},
       [](Call call) {
         const auto& wait = parameters_of<cuStreamWaitEvent_params>(call);
         followed().wait(side(wait.hStream), wait.hEvent);
       }},
      {{ULPFUZZ_ID(cuEventSynchronize)},
       [](Call call) { followed().wait(nullptr, parameters_of<cuEventSynchronize_params>(call).hEvent); }},
      // What a stream has captured into a graph has not run.
      {{ULPFUZZ_IDS(cuStreamSynchronize), ULPFUZZ_IDS(cuStreamQuery), ULPFUZZ_IDS(cuStreamEndCapture)},
       note_synchronization<cuStreamSynchronize_params>},
      {{ULPFUZZ_ID(cuCtxSynchronize),
#if CUDA_VERSION >= 13000
        ULPFUZZ_ID(cuCtxSynchronize_v2),
#endif
        ULPFUZZ_ID(cuMemFree_v2)},
       [](Call /*call*/) { followed() = {}; }}};
  return calls;
}

#undef ULPFUZZ_IDS
#undef ULPFUZZ_ID

void CUPTIAPI note_call(void* /*user*/, CUpti_CallbackDomain /*domain*/, CUpti_CallbackId id,
                        const void* data) {
  const auto& call = *static_cast<const CUpti_CallbackData*>(data);
  if (call.callbackSite != CUPTI_API_ENTER) return;
  for (const auto& [ids, note, is_launch] : traced_calls()) {
    if (std::ranges::count(ids, id) > 0 && (is_launch || FollowedCall::current != nullptr)) note(call);
  }
}

std::string subscribe() {
  const auto subscribe_to = reinterpret_cast<decltype(&cuptiSubscribe)>(cupti_symbol("cuptiSubscribe"));
  const auto enable = reinterpret_cast<decltype(&cuptiEnableCallback)>(cupti_symbol("cuptiEnableCallback"));
  CUpti_SubscriberHandle subscriber = nullptr;  // kept until the process ends
  CUptiResult status = subscribe_to(&subscriber, note_call, nullptr);
  for (const TracedCalls& calls : traced_calls()) {
    for (const CUpti_CallbackId id : calls.ids) {
      if (status == CUPTI_SUCCESS) status = enable(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
    }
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

SideStreams side_streams_of(const std::function<void()>& call, void* own) {
  FollowedCall followed_call(own);
  call();
  return std::move(followed_call.streams);
}

}  // namespace ulpfuzz

#else

namespace ulpfuzz {

std::string launch_trace_problem() { return "this build of ulpfuzz was made without CUPTI"; }
std::string start_launch_trace() { return launch_trace_problem(); }
std::vector<Launch> take_traced_launches() { return {}; }
SideStreams side_streams_of(const std::function<void()>& call, void* /*own*/) {
  call();
  return {};
}

}  // namespace ulpfuzz

#endif
