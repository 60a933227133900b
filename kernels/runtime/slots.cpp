#include "kernels/runtime/slots.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kSmallestGuard = 1024;
constexpr Index kLargestGuard = Index{1} << 20;
constexpr Index kSmallestBuffer = Index{1} << 20;
constexpr Index kLargestSlack = Index{64} << 20;

}  // namespace

GuardViolation Slot::stray_write_at(int operand, Index byte) const {
  using enum GuardViolation::Place;
  if (byte < data) return {operand, before, data - byte};
  return byte < data_end ? GuardViolation{operand, inside, byte - data}
                         : GuardViolation{operand, after, byte - data_end};
}

std::vector<Slot> make_slots(const Placements& placements) {
  std::vector<Slot> slots;
  Index begin = 0;
  for (const Placement& placement : placements) {
    Slot slot{placement, begin, begin, begin, begin};
    if (placement.memory_of) slot.placement.access = Access::absent;
    if (std::ranges::count(placements, std::optional(static_cast<int>(slots.size())), &Placement::memory_of) >
        0)
      slot.placement.access = Access::in_place;
    if (slot.placement.access != Access::absent) {
      const Index bytes = placement.in_memory().span() * size_of(placement.dtype);
      const Index guard = aligned(std::clamp(bytes / 16, kSmallestGuard, kLargestGuard));
      slot.data = begin + guard + placement.offset * size_of(placement.dtype);
      slot.data_end = slot.data + bytes;
      slot.end = aligned(slot.data_end) + guard;
    }
    slots.push_back(slot);
    begin = slot.end;
  }
  return slots;
}

void Buffer::reserve(Index bytes, Queue& queue, Memory (Queue::*allocate)(Index)) {
  if (bytes <= capacity_) return;
  *this = {};
  // Freeing GPU memory stalls every lane, so buffers grow in few steps.
  const Index capacity = std::max(kSmallestBuffer, bytes + std::min(3 * bytes, kLargestSlack));
  memory_ = (queue.*allocate)(capacity);
  capacity_ = capacity;
}

void GuardedWorkspace::reserve(Index bytes, Queue& queue) {
  bytes_ = bytes;
  if (bytes > 0) buffer_.reserve(bytes + kGuardBytes, queue, &Queue::allocate);
}

Transfer GuardedWorkspace::poisoning(std::byte value) const {
  return {.to = buffer_.get(), .value = value, .bytes = bytes_ > 0 ? bytes_ + kGuardBytes : 0};
}

Transfers GuardedWorkspace::with_guards_copied(const Transfer& first, std::byte* to) const {
  if (bytes_ == 0) return {first};
  return {first,
          {.to = to, .from = buffer_.get(), .bytes = kGuard},
          {.to = to + kGuard, .from = get() + bytes_, .bytes = kGuard}};
}

std::optional<GuardViolation> GuardedWorkspace::find_stray_write(const std::byte* guards,
                                                                 std::byte poison) const {
  using enum GuardViolation::Place;
  for (Index at = 0; bytes_ > 0 && at < kGuardBytes; ++at) {
    if (guards[at] != poison)
      return GuardViolation{GuardViolation::kWorkspace, at < kGuard ? before : after, std::abs(at - kGuard)};
  }
  return std::nullopt;
}

}  // namespace ulpfuzz
