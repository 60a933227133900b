// The screen's engine for the calling thread's GPU.
#include "check/screen/cuda/screen_kernels.hpp"
#include "kernels/runtime/cuda/cuda_check.hpp"

namespace ulpfuzz {
namespace {

class CudaScreen final : public ScreenEngine {
 public:
  CudaScreen() {
    int number = 0;
    int kilohertz = 0;
    check(cudaGetDevice(&number), "cudaGetDevice");
    check(cudaDeviceGetAttribute(&multiprocessors_, cudaDevAttrMultiProcessorCount, number),
          "cudaDeviceGetAttribute");
    check(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrClockRate, number), "cudaDeviceGetAttribute");
    const std::unique_ptr<Queue> queue = device(DeviceKind::gpu).make_queue();
    const Memory word = queue->allocate(sizeof(double));
    check(launch_f64_timer(reinterpret_cast<double*>(word.get()), stream_of(*queue)),
          "the launch of the screen's timer");
    double per_cycle = 0;
    queue->copy(reinterpret_cast<std::byte*>(&per_cycle), word.get(), sizeof per_cycle);
    queue->synchronize();
    f64_rate_ = per_cycle * multiprocessors_ * kilohertz * 1e-6;
  }

  ScreenPlan plan(const ScreenProgram& program, const PlainCase& inputs) const override {
    return plan_screen(program, inputs);
  }

  void launch(const ScreenJob& job, Queue& queue) const override {
    check(launch_screen(job, multiprocessors_, stream_of(queue)), "the launch of the screen");
  }

  double f64_operations_per_nanosecond() const override { return f64_rate_; }

 private:
  static cudaStream_t stream_of(Queue& queue) { return static_cast<cudaStream_t>(queue.native_stream()); }

  int multiprocessors_ = 0;
  double f64_rate_ = 0;
};

}  // namespace
}  // namespace ulpfuzz

extern "C" const ulpfuzz::ScreenEngine* ulpfuzz_cuda_screen() {
  static const ulpfuzz::CudaScreen engine;
  return &engine;
}
