// Where targets run. The CUDA side is loaded at run time, so that ulpfuzz starts with no driver.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/fill_plan.hpp"
#include "core/launch.hpp"
#include "kernels/runtime/element_walk.hpp"
#include "kernels/runtime/transfer.hpp"

namespace ulpfuzz {

enum class DeviceKind { cpu, gpu };

// "cpu" or "cuda", as in the names of targets.
std::string_view name_of(DeviceKind kind);

struct DeviceInfo {
  std::string problem;  // why the device cannot be used; empty if it can
  std::string name;
  int compute_capability = 0;
  Index memory = 0;
  std::string driver;
  std::string trace_problem;  // why launched kernels cannot be named; empty if they can

  bool usable() const { return problem.empty(); }
};

// Aligned to at least 256 bytes.
using Memory = std::shared_ptr<std::byte>;

// One lane's ordered work on a device. Failures are the exceptions of status.hpp.
class Queue {
 public:
  virtual ~Queue() = default;

  virtual void* native_stream() = 0;
  virtual Memory allocate(Index bytes) = 0;
  virtual Memory allocate_staging(Index bytes) = 0;   // host memory that copies quickly
  virtual Memory allocate_between_guard_pages() = 0;  // of kBytesBetweenGuardPages; null if it cannot
  virtual void copy(std::byte* to, const std::byte* from, Index bytes) = 0;

  // Those with no bytes are left out. A GPU does small ones in a single call, because every call takes the
  // driver's lock.
  virtual void transfer(const Transfers& transfers) {
    for (const auto& [to, from, value, bytes] : transfers) {
      if (bytes > 0) from != nullptr ? copy(to, from, bytes) : fill(to, value, bytes);
    }
  }

  virtual void fill(std::byte* to, std::byte value, Index bytes) = 0;

  // Of every multiprocessor. A GPU that falls idle turns to other processes, and the bytes are then lost.
  virtual void fill_shared_memory(std::byte /*value*/) {}

  // The work that is queued next starts only once the result is dropped, so it runs without a gap. The hold
  // also ends after a short time, since its owner may wait for that work.
  virtual std::shared_ptr<void> hold() { return nullptr; }

  virtual void generate(const FillPlan& plan, std::byte* to) = 0;
  virtual void copy_elements(const ElementWalk& walk, std::byte* to, const std::byte* from) = 0;

  // XORs each element with its generated bits and with the repeated byte `value`. An element that is still as
  // `generate` made it then holds only that byte, so `find_other` finds any that changed.
  virtual void cancel(const FillPlan& plan, std::byte* data, std::byte value) = 0;

  // Adds to the 64-bit word `sum` the elements' `digest_term`, with the walk's `to` offsets as their
  // positions.
  virtual void digest(const ElementWalk& walk, const std::byte* from, std::byte* sum) = 0;

  // Lowers the unsigned 64-bit word `first` to the first byte that is not `value`. The start and the length
  // are multiples of 256.
  virtual void find_other(const std::byte* from, Index bytes, std::byte value, std::byte* first) = 0;

  virtual void synchronize() = 0;

  // The kernels that this thread has launched since it last asked.
  virtual std::vector<Launch> take_launches() = 0;

  // Makes the call, and names some work of it that neither the host nor this queue waits for. If there is
  // any, it then waits for the whole device.
  virtual std::optional<std::string> unawaited_work_of(const std::function<void()>& call) {
    call();
    return std::nullopt;
  }
};

class Device {
 public:
  virtual ~Device() = default;

  // Creates no CUDA context.
  virtual const DeviceInfo& info() const = 0;
  virtual std::unique_ptr<Queue> make_queue() = 0;
};

Device& device(DeviceKind kind);

// The symbol by which the CUDA side hands over its Device.
using DeviceEntry = Device* (*)();
constexpr const char* kDeviceEntry = "ulpfuzz_cuda_device";

}  // namespace ulpfuzz
