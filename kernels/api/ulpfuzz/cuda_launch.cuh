// Runs a user's launches in order with a lane's stream, and reports the errors that they ignore.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "ulpfuzz/call.hpp"

namespace ulpfuzz::api::detail {

inline void require_cuda_success(cudaError_t status) {
  if (status == cudaSuccess) return;
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion)
    throw Unsupported("it was compiled with no code that this GPU and driver can run; see its -arch");
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(cudaGetErrorString(status));
  const bool may_be_the_grid = status == cudaErrorInvalidConfiguration || status == cudaErrorInvalidValue;
  throw std::runtime_error(std::string(cudaGetErrorString(status)) +
                           (may_be_the_grid ? " (is its grid, block or shared memory over the limit?)" : ""));
}

class StreamOrder {
 public:
  StreamOrder() { require_cuda_success(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming)); }
  StreamOrder(const StreamOrder&) = delete;
  StreamOrder& operator=(const StreamOrder&) = delete;
  ~StreamOrder() { static_cast<void>(cudaEventDestroy(event_)); }

  // What `later` gets from now on waits for what `earlier` has got so far.
  cudaError_t chain(cudaStream_t earlier, cudaStream_t later) const {
    const cudaError_t status = cudaEventRecord(event_, earlier);
    return status != cudaSuccess ? status : cudaStreamWaitEvent(later, event_, 0);
  }

 private:
  cudaEvent_t event_ = nullptr;
};

// A lane's stream does not wait for others. The legacy default stream is in order with every stream that was
// made without cudaStreamNonBlocking, so it stands for all that a launch may use.
template <class Launch>
void launch_in_order(const Call& call, bool on_any_stream, Launch launch) {
  static_cast<void>(cudaGetLastError());  // or an earlier case's would be blamed on this one
  if (!on_any_stream) {
    launch();
    return require_cuda_success(cudaGetLastError());
  }
  const auto lane = static_cast<cudaStream_t>(call.stream());
  const StreamOrder& order = call.lane_state<StreamOrder>();
  require_cuda_success(order.chain(lane, cudaStreamLegacy));
  try {
    launch();
    require_cuda_success(cudaGetLastError());
  } catch (...) {
    static_cast<void>(
        order.chain(cudaStreamLegacy, lane));  // its kernels must end before the memory is reused
    throw;
  }
  require_cuda_success(order.chain(cudaStreamLegacy, lane));
}

}  // namespace ulpfuzz::api::detail
