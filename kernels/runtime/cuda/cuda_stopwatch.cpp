// Times a stream with events. The work is queued behind a gate, so the host's time to launch it is left out.
#include <algorithm>
#include <array>
#include <chrono>

#include "kernels/runtime/cuda/cuda_check.hpp"
#include "kernels/runtime/cuda/gate.hpp"
#include "kernels/runtime/shared_library.hpp"
#include "kernels/runtime/stopwatch.hpp"

namespace ulpfuzz {
namespace {

// NVML comes with the driver, and not every toolkit has its header. Its calls return 0 for success.
class ClockWatch {
 public:
  ClockWatch() {
    try {
      std::array<char, 32> bus{};
      check(cudaDeviceGetPCIBusId(bus.data(), static_cast<int>(bus.size()), 0), "cudaDeviceGetPCIBusId");
      // The name that every driver has; newer ones call these reasons "events" too.
      read_reasons_ = function<int(void*, unsigned long long*)>("nvmlDeviceGetCurrentClocksThrottleReasons");
      int status = function<int()>("nvmlInit_v2")();  // it stays open until the process ends
      if (status == 0)
        status = function<int(const char*, void**)>("nvmlDeviceGetHandleByPciBusId_v2")(bus.data(), &gpu_);
      unsigned long long reasons = 0;
      if (status == 0) status = read_reasons_(gpu_, &reasons);
      if (status != 0) problem_ = fmt::format("NVML gave error {}", status);
    } catch (const EnvironmentError& error) {
      problem_ = error.what();
    }
  }

  // Each query calls into the driver, at an unknown cost, and a run has ten thousand bursts. So the answer is
  // cached long enough that queries take at most a tenth of the time.
  bool throttled() {
    const auto asked = Clock::now();
    if (asked < answer_expires_) return answer_;
    answer_ = ask_if_throttled();
    answer_expires_ = asked + std::max<Clock::duration>(kShortestAnswer, 10 * (Clock::now() - asked));
    return answer_;
  }

  const std::string& problem() const { return problem_; }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kShortestAnswer{10};

  bool ask_if_throttled() const {
    constexpr unsigned long long kPowerCap = 0x4;
    constexpr unsigned long long kHardwareSlowdown = 0x8;
    constexpr unsigned long long kHeat = 0x20 | 0x40;
    constexpr unsigned long long kPowerBrake = 0x80;
    unsigned long long reasons = 0;
    return problem_.empty() && read_reasons_(gpu_, &reasons) == 0 &&
           (reasons & (kPowerCap | kHardwareSlowdown | kHeat | kPowerBrake)) != 0;
  }

  template <class Function>
  static Function* function(const char* name) {
    return reinterpret_cast<Function*>(load_symbol("libnvidia-ml.so.1", name));
  }

  int (*read_reasons_)(void*, unsigned long long*) = nullptr;
  void* gpu_ = nullptr;
  std::string problem_;
  bool answer_ = false;
  Clock::time_point answer_expires_;
};

std::shared_ptr<CUevent_st> make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "cudaEventCreate");
  return {event, cudaEventDestroy};
}

class CudaStopwatch final : public Stopwatch {
 public:
  explicit CudaStopwatch(Queue& queue) : stream_(static_cast<cudaStream_t>(queue.native_stream())) {
    void* flag = nullptr;
    check(cudaHostAlloc(&flag, sizeof(int), cudaHostAllocMapped), "cudaHostAlloc");
    flag_ = {flag, cudaFreeHost};
    check(cudaHostGetDevicePointer(&device_flag_, flag, 0), "cudaHostGetDevicePointer");
    check(cudaDeviceGetAttribute(&cache_bytes_, cudaDevAttrL2CacheSize, 0), "cudaDeviceGetAttribute");
  }

  Index cache_bytes() const override { return cache_bytes_; }

  void start() override {
    set_gate(0);
    check(launch_gate(static_cast<int*>(device_flag_), stream_), "the gate's launch");
    check(cudaEventRecord(started_.get(), stream_), "cudaEventRecord");
  }

  double stop() override {
    check(cudaEventRecord(stopped_.get(), stream_), "cudaEventRecord");
    set_gate(1);
    check(cudaEventSynchronize(stopped_.get()), "cudaEventSynchronize");
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, started_.get(), stopped_.get()), "cudaEventElapsedTime");
    return 1e-3 * milliseconds;
  }

  bool take_throttled() override { return clocks_.throttled(); }
  std::string throttle_problem() const override { return clocks_.problem(); }

 private:
  void set_gate(int open) { *static_cast<volatile int*>(flag_.get()) = open; }

  cudaStream_t stream_;
  std::shared_ptr<CUevent_st> started_ = make_event();
  std::shared_ptr<CUevent_st> stopped_ = make_event();
  std::shared_ptr<void> flag_;
  void* device_flag_ = nullptr;
  int cache_bytes_ = 0;
  ClockWatch clocks_;
};

}  // namespace
}  // namespace ulpfuzz

extern "C" ulpfuzz::Stopwatch* ulpfuzz_cuda_stopwatch(ulpfuzz::Queue* queue) {
  return std::make_unique<ulpfuzz::CudaStopwatch>(*queue).release();
}
