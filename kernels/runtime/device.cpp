#include "kernels/runtime/device.hpp"

#include <sys/mman.h>

#include <fstream>

#include "core/error.hpp"
#include "core/fill.hpp"
#include "core/names.hpp"
#include "core/parallel.hpp"
#include "core/quantity.hpp"
#include "kernels/runtime/guard_page.hpp"
#include "kernels/runtime/host_guard_pages.hpp"
#include "kernels/runtime/shared_library.hpp"
#include "kernels/runtime/status.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kBytesPerCopy = Index{4} << 20;

class CpuQueue final : public Queue {
 public:
  void* native_stream() override { return nullptr; }

  // Mapped apart from the heap, so that a target's stray write is unlikely to damage the judge.
  Memory allocate(Index bytes) override {
    const auto size = static_cast<std::size_t>(bytes);
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
      throw MemoryExhausted("cannot get " + describe_bytes(static_cast<double>(bytes)) + " of host memory");
    }
    madvise(start, size, MADV_HUGEPAGE);
    return {static_cast<std::byte*>(start), [size](std::byte* memory) { munmap(memory, size); }};
  }

  Memory allocate_staging(Index bytes) override { return allocate(bytes); }

  Memory allocate_between_guard_pages() override {
    return host_memory_between_guard_pages(kBytesBetweenGuardPages, kBytesOfAGuardPage);
  }

  void copy(std::byte* to, const std::byte* from, Index bytes) override {
    parallel_for(bytes, kBytesPerCopy,
                 [&](Index first, Index count) { std::copy_n(from + first, count, to + first); });
  }

  void fill(std::byte* to, std::byte value, Index bytes) override { std::fill_n(to, bytes, value); }
  void generate(const FillPlan& plan, std::byte* to) override { fill_from_recipe(plan, to); }

  void copy_elements(const ElementWalk& walk, std::byte* to, const std::byte* from) override {
    for (Index number = 0; number < walk.count; ++number) {
      const ElementWalk::Offsets at = walk.locate(number);
      store_bits(walk.dtype, to, at.to, load_bits(walk.dtype, from, at.from));
    }
  }

  void cancel(const FillPlan& plan, std::byte* data, std::byte value) override {
    for (Index number = 0; number < plan.count; ++number) {
      const auto [offset, site] = plan.locate(number, plan.rank);
      const std::uint64_t flipped = element_bits(plan.recipe, plan.dtype, plan.key, site) ^
                                    repeated_byte(static_cast<std::uint8_t>(value));
      store_bits(plan.dtype, data, offset, load_bits(plan.dtype, data, offset) ^ flipped);
    }
  }

  void synchronize() override {}

  void digest(const ElementWalk& walk, const std::byte* from, std::byte* sum) override {
    for (Index number = 0; number < walk.count; ++number) {
      const ElementWalk::Offsets at = walk.locate(number);
      *reinterpret_cast<std::uint64_t*>(sum) +=
          digest_term(walk.dtype, at.to, load_bits(walk.dtype, from, at.from));
    }
  }

  void find_other(const std::byte* from, Index bytes, std::byte value, std::byte* first) override {
    const Index at =
        std::find_if(from, from + bytes, [value](std::byte each) { return each != value; }) - from;
    auto& word = *reinterpret_cast<std::uint64_t*>(first);
    if (at < bytes) word = std::min(word, static_cast<std::uint64_t>(at));
  }

  std::vector<Launch> take_launches() override { return {}; }
};

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("model name")) return std::string(trimmed(line.substr(line.find(':') + 1)));
  }
  return "CPU";
}

// The CPU, or a stand-in for a GPU that cannot be used.
class HostDevice final : public Device {
 public:
  explicit HostDevice(DeviceInfo info) : info_(std::move(info)) {}
  const DeviceInfo& info() const override { return info_; }
  std::unique_ptr<Queue> make_queue() override {
    if (!info_.usable()) throw EnvironmentError(info_.problem);
    return std::make_unique<CpuQueue>();
  }

 private:
  DeviceInfo info_;
};

Device& load_cuda() {
  std::string problem = "this build of ulpfuzz was made without the CUDA Toolkit";
  if (const auto path = private_folder() / "cuda_device.so"; std::filesystem::exists(path)) {
    try {
      return *reinterpret_cast<DeviceEntry>(load_symbol(path, kDeviceEntry))();
    } catch (const EnvironmentError& error) {
      problem = error.what();
    }
  }
  static HostDevice missing(DeviceInfo{.problem = problem});
  return missing;
}

}  // namespace

std::string_view name_of(DeviceKind kind) { return kind == DeviceKind::cpu ? "cpu" : "cuda"; }

Device& device(DeviceKind kind) {
  static HostDevice cpu(DeviceInfo{.name = processor_name(), .memory = host_memory()});
  if (kind == DeviceKind::cpu) return cpu;
  static Device& cuda = load_cuda();
  return cuda;
}

}  // namespace ulpfuzz
