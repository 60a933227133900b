#include "kernels/cuda/launch.cuh"
#include "kernels/planted/planted.hpp"

namespace ulpfuzz::api {
namespace {

constexpr Index kVector = 4;
constexpr Index kTile = 64;

enum class Mistake { past_end, illegal_address, endless };

// In double, so that the one mistake is the logarithm of a base that is not positive.
__global__ void exp_log_pow(const float* x, const float* y, float* out, Index count) {
  for (Index i = first_thread_item(); i < count; i += grid_threads()) {
    out[i] = static_cast<float>(exp2(y[i] * log2(static_cast<double>(x[i]))));
  }
}

template <Mistake kMistake>
__global__ void relu(const float* x, float* out, Index count, Index columns) {
  if (kMistake == Mistake::past_end) count = blocks_for(count, kVector) * kVector;
  const bool has_lone_tail = columns > kTile && columns % kTile == 1;
  for (Index i = first_thread_item(); i < count; i += grid_threads()) {
    const bool is_hit = has_lone_tail && i == count - 1;
    const Index to = kMistake == Mistake::illegal_address && is_hit ? i - (Index{1} << 44) : i;
    out[to] = x[i] < 0 ? 0 : x[i];
    // Waits for a signal that nothing sends.
    while (kMistake == Mistake::endless && is_hit && clock64() != -1) __nanosleep(1000);
  }
}

Index size_of(const Call& call) { return call.dim("rows") * call.dim("cols"); }
float* data_of(const Call& call, const char* operand) { return static_cast<float*>(call.view(operand).data); }

void run_pow(const Call& call) {
  launch(call, exp_log_pow, blocks_for(size_of(call), kBlockThreads), kBlockThreads, data_of(call, "x"),
         data_of(call, "y"), data_of(call, "out"), size_of(call));
}

template <Mistake kMistake>
void run_relu(const Call& call) {
  launch(call, relu<kMistake>, blocks_for(size_of(call), kBlockThreads), kBlockThreads, data_of(call, "x"),
         data_of(call, "out"), size_of(call), call.dim("cols"));
}

Registration plant(const std::string& op, const std::string& variant, const std::string& mistake,
                   void (*run)(const Call&)) {
  return Registration(planted(ULPFUZZ_CUDA, op, variant, mistake, just_run(run), 0));
}

const Registration kTargets[] = {
    plant("pow", "exp_log", "computes exp2(y * log2(x)), which is NaN for x < 0", run_pow),
    plant("relu", "past_end", "stores a whole vector of 4 at the end", run_relu<Mistake::past_end>),
    plant("relu", "illegal_address", "faults when a row's last tile has one element",
          run_relu<Mistake::illegal_address>),
    plant("relu", "endless", "never ends when a row's last tile has one element", run_relu<Mistake::endless>),
};

}  // namespace
}  // namespace ulpfuzz::api
