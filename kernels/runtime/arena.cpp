#include "kernels/runtime/arena.hpp"

#include <atomic>
#include <cstring>

#include "core/parallel.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kSmallestGuard = 1024;
constexpr Index kLargestGuard = Index{1} << 20;
constexpr Index kWorkspaceGuard = 1024;
constexpr Index kSmallestBuffer = Index{1} << 20;
constexpr Index kLargestSlack = Index{64} << 20;
constexpr Index kBytesPerPiece = Index{4} << 20;

constexpr Index aligned(Index bytes) { return ceil_div(bytes, kBaseAlignment) * kBaseAlignment; }

std::optional<Index> first_difference(const std::byte* left, const std::byte* right, Index begin, Index end) {
  const auto differs = [&](Index first, Index count) {
    return std::memcmp(left + begin + first, right + begin + first, static_cast<std::size_t>(count)) != 0;
  };
  std::atomic<bool> different = false;
  if (end - begin <= kBytesPerPiece) {
    if (!differs(0, end - begin)) return std::nullopt;
  } else {
    parallel_for(end - begin, kBytesPerPiece, [&](Index first, Index count) {
      if (differs(first, count)) different = true;
    });
    if (!different) return std::nullopt;
  }
  return std::mismatch(left + begin, left + end, right + begin).first - left;
}

}  // namespace

std::vector<Arena::Slot> Arena::make_slots(const Placements& placements) {
  std::vector<Slot> slots;
  Index begin = 0;
  for (const Placement& placement : placements) {
    Slot slot{placement, begin, begin, begin, begin};
    if (placement.access != Access::absent) {
      const Index bytes = placement.geometry.span() * size_of(placement.dtype);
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

Index Arena::image_bytes(const Placements& placements) { return make_slots(placements).back().end; }

// Calls visit(begin, end) for each stretch of the slot that holds no element.
template <class Visit>
void Arena::for_each_gap(const Slot& slot, Visit visit) {
  const Index width = size_of(slot.placement.dtype);
  const Geometry stored = slot.placement.geometry.stored();
  const Index count = slot.placement.access == Access::absent ? 0 : element_count(stored.shape);
  Index covered = slot.begin;
  const auto skip = [&](Index offset, Index length) {
    const Index start = slot.data + offset * width;
    if (start > covered) visit(covered, start);
    covered = start + length * width;
  };
  for_each_run(stored, 0, count, [&](Index offset, Index stride, Index length) {
    if (stride == 1) return skip(offset, length);
    for (Index i = 0; i < length; ++i) skip(offset + i * stride, 1);
  });
  visit(covered, slot.end);
}

void Arena::reserve(Buffer& buffer, Index bytes, Memory (Queue::*allocate)(Index)) {
  if (bytes <= buffer.capacity) return;
  buffer = {};
  // Freeing GPU memory stalls every lane, so buffers grow in few steps.
  const Index capacity = std::max(kSmallestBuffer, bytes + std::min(3 * bytes, kLargestSlack));
  buffer = {(queue_.*allocate)(capacity), capacity};
}

void Arena::place(const Placements& placements, Index workspace_bytes) {
  slots_ = make_slots(placements);
  bytes_ = slots_.back().end;
  workspace_bytes_ = workspace_bytes;
  reserve(device_, bytes_, &Queue::allocate);
  if (workspace_bytes > 0)
    reserve(device_workspace_, workspace_bytes + 2 * kWorkspaceGuard, &Queue::allocate);
  reserve(before_, bytes_, &Queue::allocate_staging);
  for (Buffer& image : after_) reserve(image, bytes_ + 2 * kWorkspaceGuard, &Queue::allocate_staging);
}

std::vector<TensorView> Arena::views(const Buffer& image) const {
  std::vector<TensorView> tensors;
  for (const Slot& slot : slots_) {
    const bool absent = slot.placement.access == Access::absent;
    tensors.push_back(
        absent ? TensorView{}
               : TensorView{slot.placement.dtype, slot.placement.geometry, image.get() + slot.data});
  }
  return tensors;
}

std::vector<std::byte*> Arena::device_addresses() const {
  std::vector<std::byte*> addresses;
  for (const TensorView& tensor : views(device_)) addresses.push_back(tensor.data);
  return addresses;
}

std::byte* Arena::workspace() const {
  return workspace_bytes_ > 0 ? device_workspace_.get() + kWorkspaceGuard : nullptr;
}

void Arena::generate_on_device(int operand, const FillPlan& plan) {
  const Slot& slot = slots_[operand];
  queue_.generate(plan, device_.get() + slot.data);
  queue_.copy(before_.get() + slot.data, device_.get() + slot.data, slot.data_end - slot.data);
  queue_.synchronize();
}

void Arena::upload(Poison poison) {
  poison_ = poison;
  std::byte* image = before_.get();
  for (const Slot& slot : slots_) {
    const std::byte value = is_written(slot.placement.access) ? poison.output : poison.padding;
    if (slot.placement.access == Access::output) {
      parallel_for(slot.end - slot.begin, kBytesPerPiece,
                   [&](Index first, Index count) { std::fill_n(image + slot.begin + first, count, value); });
    } else {
      for_each_gap(slot, [&](Index begin, Index end) { std::fill(image + begin, image + end, value); });
    }
  }
  queue_.copy(device_.get(), image, bytes_);
  if (workspace_bytes_ > 0)
    queue_.fill(device_workspace_.get(), poison.workspace, workspace_bytes_ + 2 * kWorkspaceGuard);
}

void Arena::download(Result result) {
  std::byte* image = after_.at(result).get();
  queue_.copy(image, device_.get(), bytes_);
  if (workspace_bytes_ == 0) return;
  queue_.copy(image + bytes_, device_workspace_.get(), kWorkspaceGuard);
  queue_.copy(image + bytes_ + kWorkspaceGuard, workspace() + workspace_bytes_, kWorkspaceGuard);
}

std::optional<Trespass> Arena::find_trespass(Result result) const {
  using enum Trespass::Place;
  const std::byte* image = after_.at(result).get();
  for (int operand = 0; operand < std::ssize(slots_); ++operand) {
    const Slot& slot = slots_[operand];
    std::optional<Index> at;
    const auto compare = [&](Index begin, Index end) {
      if (!at) at = first_difference(before_.get(), image, begin, end);
    };
    if (is_written(slot.placement.access)) {
      for_each_gap(slot, compare);
    } else {
      compare(slot.begin, slot.end);
    }
    if (!at) continue;
    if (*at < slot.data) return Trespass{operand, before, slot.data - *at};
    return *at < slot.data_end ? Trespass{operand, inside, *at - slot.data}
                               : Trespass{operand, after, *at - slot.data_end};
  }
  for (Index at = 0; workspace_bytes_ > 0 && at < 2 * kWorkspaceGuard; ++at) {
    if (image[bytes_ + at] == poison_.workspace) continue;
    return Trespass{Trespass::kWorkspace, at < kWorkspaceGuard ? before : after,
                    std::abs(at - kWorkspaceGuard)};
  }
  return std::nullopt;
}

}  // namespace ulpfuzz
