// Three pretend GPUs in host memory, and targets for them. Tests install it both as the CUDA device and as a
// module, so that the supervisor's handling of GPUs is tried where there are none.
//
// While the working folder has a file "full", no memory can be had; while it has "tight", only a little.
// If it has "profiler", kernels are not traced.
#include <atomic>
#include <filesystem>
#include <mutex>
#include <span>
#include <utility>

#include "kernels/runtime/device.hpp"
#include "kernels/runtime/status.hpp"
#include "ulpfuzz/target.hpp"

namespace ulpfuzz::mock {
namespace {

constexpr int kGpus = 3;
constexpr Index kRoomWhenTight = Index{128} << 20;

std::atomic<bool> has_faulted = false;
thread_local std::vector<Launch> launched;
thread_local std::array<float, 8> shared_memory{};

int first_visible() {
  const char* listed = std::getenv("CUDA_VISIBLE_DEVICES");  // NOLINT(concurrency-mt-unsafe)
  if (listed == nullptr) return 0;
  return listed[0] >= '0' && listed[0] < '0' + kGpus ? listed[0] - '0' : -1;
}

class MockQueue final : public Queue {
 public:
  void* native_stream() override { return nullptr; }

  Memory allocate(Index bytes) override {
    if (std::filesystem::exists("full") || (bytes > kRoomWhenTight && std::filesystem::exists("tight")))
      throw MemoryExhausted("another job has the memory");
    return host_->allocate(bytes);
  }

  Memory allocate_staging(Index bytes) override { return host_->allocate(bytes); }
  Memory allocate_between_guard_pages() override { return host_->allocate_between_guard_pages(); }
  void copy(std::byte* to, const std::byte* from, Index bytes) override { host_->copy(to, from, bytes); }
  void fill(std::byte* to, std::byte value, Index bytes) override { host_->fill(to, value, bytes); }
  void fill_shared_memory(std::byte value) override {
    std::ranges::fill(std::as_writable_bytes(std::span(shared_memory)), value);
  }
  void generate(const FillPlan& plan, std::byte* to) override { host_->generate(plan, to); }
  void cancel(const FillPlan& plan, std::byte* data, std::byte value) override {
    host_->cancel(plan, data, value);
  }
  void copy_elements(const ElementWalk& walk, std::byte* to, const std::byte* from) override {
    host_->copy_elements(walk, to, from);
  }
  void digest(const ElementWalk& walk, const std::byte* from, std::byte* sum) override {
    host_->digest(walk, from, sum);
  }
  void find_other(const std::byte* from, Index bytes, std::byte value, std::byte* first) override {
    host_->find_other(from, bytes, value, first);
  }

  // As on a real GPU, a fault stays, and stops every lane.
  void synchronize() override {
    if (has_faulted) throw DeviceFault("an illegal address");
  }

  std::vector<Launch> take_launches() override { return std::exchange(launched, {}); }

 private:
  std::unique_ptr<Queue> host_ = device(DeviceKind::cpu).make_queue();
};

class MockGpu final : public Device {
 public:
  const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<Queue> make_queue() override {
    std::call_once(trace_started_, [this] {
      if (std::filesystem::exists("profiler")) info_.trace_problem = "a profiler came first";
    });
    return std::make_unique<MockQueue>();
  }

 private:
  DeviceInfo info_{.problem = first_visible() < 0 ? "no device is visible" : "",
                   .name = "Mock " + std::to_string(first_visible()),
                   .compute_capability = 90,
                   .memory = Index{1} << 32};
  std::once_flag trace_started_;
};

// Which keeps the tests quick.
void refuse_large(const api::Call& call) {
  if (std::max<Index>(call.dim("rows"), 1) * std::max<Index>(call.dim("cols"), 1) > 20'000)
    throw api::Unsupported("it is too large");
}

// How many of a row's terms a kernel adds up. It may misbehave on the way.
using Terms = std::function<Index(Index rows, Index cols)>;

api::Registration mock_sum(const std::string& variant, const Terms& terms) {
  const auto run = [terms](const api::Call& call) {
    const Index rows = call.dim("rows");
    const Index cols = call.dim("cols");
    launched.push_back({"sum_tile_" + std::to_string(cols % 32), {1, 1, 1}});
    const Index count = terms(rows, cols);
    const api::View x = call.view("x");
    const api::View out = call.view("out");
    for (Index row = 0; row < rows; ++row) {
      double sum = 0;
      for (Index col = 0; col < count; ++col) sum += x.at<float>(row, col);
      out.at<float>(row) = static_cast<float>(sum);
    }
  };
  return api::Registration(
      {.name = "mock.sum." + variant,
       .op = "sum",
       .device = ULPFUZZ_CUDA,
       .supports = refuse_large,
       .prepare = [run](const api::Call& /*call*/, api::Plan& plan) { plan.run = run; }});
}

Index all_terms(Index /*rows*/, Index cols) { return cols; }

Index fault_now_and_then(Index /*rows*/, Index cols) {
  if (cols % 16 == 5) has_faulted = true;
  return cols;
}

Index fail_when_tight(Index /*rows*/, Index cols) {
  if (std::filesystem::exists("tight")) throw std::runtime_error("STATUS_NOT_INITIALIZED");
  return cols;
}

Index lose_a_term_on_gpu_2(Index /*rows*/, Index cols) {
  return first_visible() == 2 && cols > 0 ? cols - 1 : cols;
}

// One bug behind many kernels, at sparse sizes, with a symptom for each kind of data.
Index lose_long_tails(Index /*rows*/, Index cols) {
  return cols > 1100 && cols % 3 != 0 ? cols / 16 * 16 : cols;
}

Index lose_terms_in_two_ways(Index rows, Index cols) {
  return cols > 0 && (cols % 8 == 7 || rows > 40) ? cols - 1 : cols;
}

// It stages tiles in shared memory, and hides the slots past a row's end by a product with 0. That is right
// for whatever finite numbers its own earlier calls left there.
void sum_through_shared_memory(const api::Call& call) {
  const api::View x = call.view("x");
  const Index tile = std::ssize(shared_memory);
  for (Index row = 0; row < x.shape[0]; ++row) {
    double sum = 0;
    for (Index first = 0; first < x.shape[1]; first += tile) {
      for (Index slot = 0; slot < tile; ++slot) {
        const bool is_inside = first + slot < x.shape[1];
        if (is_inside) shared_memory.at(slot) = x.at<float>(row, first + slot);
        sum += shared_memory.at(slot) * (is_inside ? 1.0 : 0.0);
      }
    }
    call.view("out").at<float>(row) = static_cast<float>(sum);
  }
}

const api::Registration kMockTargets[] = {
    api::Registration({.name = "mock.sum.stale_shared",
                       .op = "sum",
                       .device = ULPFUZZ_CUDA,
                       .supports = refuse_large,
                       .prepare = [](const api::Call& /*call*/,
                                     api::Plan& plan) { plan.run = sum_through_shared_memory; }}),
    mock_sum("sound", all_terms),
    mock_sum("faults", fault_now_and_then),
    mock_sum("needs_room", fail_when_tight),
    mock_sum("wrong_on_gpu_2", lose_a_term_on_gpu_2),
    mock_sum("long_tails", lose_long_tails),
    mock_sum("two_bugs", lose_terms_in_two_ways),
};

}  // namespace
}  // namespace ulpfuzz::mock

extern "C" ulpfuzz::Device* ulpfuzz_cuda_device() {
  static ulpfuzz::mock::MockGpu gpu;
  return &gpu;
}
