#include "bench/timing/timed_call.hpp"

#include "core/arrays/user_array.hpp"
#include "core/fill.hpp"
#include "kernels/runtime/slots.hpp"
#include "kernels/runtime/watchdog.hpp"

namespace ulpfuzz::bench {
namespace {

std::vector<std::byte> filled_on_host(const Placement& placement, const Operand& operand,
                                      std::uint64_t seed) {
  std::vector<std::byte> bytes(
      static_cast<std::size_t>(placement.geometry.span() * size_of(placement.dtype)));
  fill_operand(operand, seed, {placement.dtype, placement.geometry, bytes.data()});
  return bytes;
}

}  // namespace
namespace {

// No cache evicts strictly the oldest line, so writing its size once would leave some.
constexpr Index kCacheSizesPerFlush = 2;

}  // namespace

void CallClock::flush_cache() {
  const Index bytes = kCacheSizesPerFlush * stopwatch_->cache_bytes();
  if (bytes == 0) return;
  if (!filler_) filler_ = queue_.allocate(bytes);
  queue_.fill(filler_.get(), std::byte{0}, bytes);
}

TimedCall::TimedCall(const Harness& harness, Case test_case, StreamContext& context)
    : case_(std::move(test_case)),

      cost_(harness.cost(case_)),
      queue_(context.queue(harness.target().device)),
      call_(harness.call(case_)) {
  call_.prepare(context);
  const std::vector<Slot> slots = make_slots(call_.placements());
  std::vector<std::vector<std::byte>> derived(slots.size());
  if (harness.op().has_derived_inputs()) {
    Tensors inputs(slots.size());
    for (std::size_t i = 0; i < slots.size(); ++i) {
      if (!is_read(slots[i].placement.access)) continue;
      derived[i] = filled_on_host(slots[i].placement, case_.operands[i], case_.seed);
      inputs[i] = {slots[i].placement.dtype, slots[i].placement.geometry, derived[i].data()};
    }
    harness.op().derive_inputs(case_, inputs);
  }
  for (std::size_t i = 0; i < slots.size(); ++i)
    addresses_.push_back(place(slots[i].placement, case_.operands[i], std::move(derived[i])));
  for (std::size_t i = 0; i < slots.size(); ++i) {
    if (const std::optional<int>& input = slots[i].placement.memory_of) addresses_[i] = addresses_[*input];
  }
  if (call_.workspace_bytes() > 0) workspace_ = allocate(call_.workspace_bytes());
  queue_.synchronize();
}

// Writing the memory now keeps page faults out of the first call. The slack is for vector loads past the end.
std::byte* TimedCall::allocate(Index bytes) {
  std::byte* start = memory_.emplace_back(queue_.allocate(bytes + kBaseAlignment)).get();
  queue_.fill(start, std::byte{0}, bytes + kBaseAlignment);
  return start;
}

std::byte* TimedCall::place(const Placement& placement, const Operand& operand,
                            std::vector<std::byte> on_host) {
  if (placement.access == Access::absent) return nullptr;
  const Index bytes = placement.in_memory().span() * size_of(placement.dtype);
  const Index offset = placement.offset * size_of(placement.dtype);
  std::byte* data = allocate(offset + bytes) + offset;
  if (!is_read(placement.access) || bytes == 0) return data;

  const FillPlan plan = plan_fill(operand, case_.seed, placement.geometry);
  if (on_host.empty() && !placement.scattered && !operand.file && operand.literal.empty() &&
      operand.overrides.empty()) {
    queue_.generate(plan, data);
  } else {
    if (on_host.empty()) on_host = filled_on_host(placement, operand, case_.seed);
    if (placement.scattered) {
      std::vector<std::byte> packed =
          std::exchange(on_host, std::vector<std::byte>(static_cast<std::size_t>(bytes)));
      copy_elements({placement.dtype, placement.geometry, packed.data()},
                    {placement.dtype, *placement.scattered, on_host.data()});
    }
    queue_.copy(data, on_host.data(), bytes);
    queue_.synchronize();
  }
  if (placement.access == Access::in_place) {
    std::byte* first_values = allocate(bytes);
    queue_.copy(first_values, data, bytes);
    resets_.push_back({data, first_values, bytes});
  }
  return data;
}

double TimedCall::time(CallClock& clock, bool cold) {
  for (const Reset& reset : resets_) queue_.copy(reset.operand, reset.first_values, reset.bytes);
  queue_.take_launches();
  const InTarget inside(Watchdog::Stage::run, cost_);
  return clock.time(cold, [&] { call_.launch(addresses_, workspace_); });
}

}  // namespace ulpfuzz::bench
