#include "kernels/runtime/arena.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "core/parallel.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kBytesPerPiece = Index{4} << 20;
constexpr Index kLargestCopiedImage = Index{64} << 20;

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

bool can_be_lean(const std::vector<Slot>& slots, DeviceKind device) {
  return device == DeviceKind::cpu && slots.back().end > kLargestCopiedImage &&
         std::ranges::none_of(slots, [](const Slot& slot) { return slot.placement.scattered.has_value(); });
}

Index packed_bytes(const Placement& placement) {
  if (!placement.scattered || placement.access == Access::absent) return 0;
  const Geometry& geometry = placement.geometry;
  return (is_written(placement.access) ? element_count(geometry.shape) : geometry.span()) *
         size_of(placement.dtype);
}

void reserve_packed(Buffer& buffer, const Placement& placement) {
  buffer.reserve(packed_bytes(placement), *device(DeviceKind::cpu).make_queue(), &Queue::allocate);
}

// Every step is one-to-one, so a change of one word always changes the hash. Four independent chains hide the
// steps' latency.
std::uint64_t hash_aligned_bytes(const std::byte* bytes, Index count) {
  std::array<std::uint64_t, 4> lanes{};
  static_assert(kBaseAlignment % sizeof lanes == 0);
  for (Index at = 0; at < count; at += sizeof lanes) {
    std::array<std::uint64_t, 4> words{};
    std::memcpy(words.data(), bytes + at, sizeof words);
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) lanes[lane] = mix(lanes[lane] ^ words[lane]);
  }
  std::uint64_t hash = 0;
  for (const std::uint64_t lane : lanes) hash = mix(hash ^ lane);
  return hash;
}

}  // namespace

Index Arena::image_bytes(const Placements& placements) { return make_slots(placements).back().end; }

double Arena::host_bytes(const Placements& placements, DeviceKind device) {
  const std::vector<Slot> slots = make_slots(placements);
  const auto image = static_cast<double>(slots.back().end);
  double copies = 0;
  for (const Slot& slot : slots)
    copies += (is_written(slot.placement.access) ? 3 : 1) * static_cast<double>(packed_bytes(slot.placement));
  if (!can_be_lean(slots, device)) return (device == DeviceKind::cpu ? 4 : 3) * image + copies;
  double bytes = image;
  for (const Slot& slot : slots) {
    const Access access = slot.placement.access;
    bytes += (access == Access::in_place ? 2
              : access == Access::output ? 1
                                         : 0) *
             static_cast<double>(slot.end - slot.begin);
  }
  return bytes;
}

// Calls visit(begin, end) for each stretch of the slot that holds no element.
template <class Visit>
void Arena::for_each_gap(const Slot& slot, Visit visit) {
  const Index width = size_of(slot.placement.dtype);
  const Geometry stored = slot.placement.in_memory().stored();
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

void Arena::place(const Placements& placements, Index workspace_bytes) {
  slots_ = make_slots(placements);
  bytes_ = slots_.back().end;
  device_.reserve(bytes_, queue_, &Queue::allocate);
  workspace_.reserve(workspace_bytes, queue_);
  before_.reserve(bytes_, queue_, &Queue::allocate_staging);
  packed_.resize(std::max(packed_.size(), slots_.size()));
  for (std::size_t number = 0; number < slots_.size(); ++number) {
    if (slots_[number].placement.scattered) reserve_packed(packed_[number].before, slots_[number].placement);
  }
  is_lean_ = false;
}

void Arena::be_lean_if_large(DeviceKind device) {
  if (is_lean_ || !can_be_lean(slots_, device)) return;
  is_lean_ = true;
  // A fresh mapping takes memory only where it is written.
  before_ = {};
  after_ = {};
  before_.reserve(bytes_, queue_, &Queue::allocate_staging);
}

const Buffer& Arena::image_before(Access access) const {
  return is_lean_ && access != Access::in_place ? device_ : before_;
}

// `view_of` is given the number of the slot that holds each operand.
std::vector<TensorView> Arena::views(const std::function<TensorView(std::size_t)>& view_of) const {
  std::vector<TensorView> tensors;
  for (const Slot& slot : slots_) {
    const auto holder =
        static_cast<std::size_t>(slot.placement.memory_of.value_or(static_cast<int>(tensors.size())));
    tensors.push_back(slots_[holder].placement.access == Access::absent ? TensorView{} : view_of(holder));
  }
  return tensors;
}

std::vector<TensorView> Arena::inputs() const {
  return views([&](std::size_t number) {
    const Slot& slot = slots_[number];
    const Placement& placement = slot.placement;
    return TensorView{placement.dtype, placement.geometry,
                      placement.scattered ? packed_[number].before.get()
                                          : image_before(placement.access).get() + slot.data};
  });
}

std::vector<TensorView> Arena::outputs(RunResult result) const {
  return views([&](std::size_t number) {
    const Slot& slot = slots_[number];
    const Placement& placement = slot.placement;
    const bool is_result = is_written(placement.access);
    if (placement.scattered) {
      return is_result ? TensorView{placement.dtype, lay_out(placement.geometry.shape, {}),
                                    packed_[number].after.at(result).get()}
                       : TensorView{placement.dtype, placement.geometry, packed_[number].before.get()};
    }
    const Buffer& image = is_lean_ && (result == kLaterRun || !is_result) ? device_ : after_.at(result);
    return TensorView{placement.dtype, placement.geometry, image.get() + slot.data};
  });
}

TensorView Arena::input_as_passed(int operand) const {
  const Slot& slot = slots_[operand];
  return {slot.placement.dtype, slot.placement.as_passed(),
          image_before(slot.placement.access).get() + slot.data};
}

std::vector<std::byte*> Arena::device_addresses() const {
  std::vector<std::byte*> addresses;
  for (const TensorView& tensor :
       views([&](std::size_t number) { return TensorView{.data = device_.get() + slots_[number].data}; }))
    addresses.push_back(tensor.data);
  return addresses;
}

void Arena::scatter_inputs() {
  for (std::size_t number = 0; number < slots_.size(); ++number) {
    const Placement& placement = slots_[number].placement;
    if (!placement.scattered || !is_read(placement.access)) continue;
    const TensorView packed{placement.dtype, placement.geometry, packed_[number].before.get()};
    const TensorView real{placement.dtype, *placement.scattered, before_.get() + slots_[number].data};
    copy_elements(packed, real);
    // Where only some axes of a dim are broadcast, the copy must repeat its values as memory does.
    if (std::ranges::count(real.geometry.strides, 0) > 0) copy_elements(real, packed);
  }
}

void Arena::gather_outputs(RunResult result) {
  for (std::size_t number = 0; number < slots_.size(); ++number) {
    const Placement& placement = slots_[number].placement;
    if (!placement.scattered || !is_written(placement.access)) continue;
    Buffer& packed = packed_[number].after.at(result);
    reserve_packed(packed, placement);
    copy_elements({placement.dtype, *placement.scattered, after_.at(result).get() + slots_[number].data},
                  {placement.dtype, lay_out(placement.geometry.shape, {}), packed.get()});
  }
}

void Arena::generate_on_device(int operand, const FillPlan& plan) {
  const Slot& slot = slots_[operand];
  queue_.generate(plan, device_.get() + slot.data);
  queue_.copy(before_.get() + slot.data, device_.get() + slot.data, slot.data_end - slot.data);
  queue_.synchronize();
}

void Arena::poison_slot(const Slot& slot, std::byte* image) const {
  const std::byte value = is_written(slot.placement.access) ? poison_.output : poison_.padding;
  if (slot.placement.access == Access::output) {
    parallel_for(slot.end - slot.begin, kBytesPerPiece,
                 [&](Index first, Index count) { std::fill_n(image + slot.begin + first, count, value); });
  } else {
    for_each_gap(slot, [&](Index begin, Index end) { std::fill(image + begin, image + end, value); });
  }
}

std::vector<Arena::Piece> Arena::hashed_input_pieces() const {
  std::vector<Piece> pieces;
  for (const Slot& slot : slots_) {
    for (Index at = slot.begin; slot.placement.access == Access::input && at < slot.end; at += kBytesPerPiece)
      pieces.push_back({at, std::min(at + kBytesPerPiece, slot.end), 0});
  }
  parallel_for(std::ssize(pieces), 1, [&](Index number, Index /*count*/) {
    Piece& piece = pieces[number];
    piece.hash = hash_aligned_bytes(device_.get() + piece.begin, piece.end - piece.begin);
  });
  return pieces;
}

void Arena::upload(Poison poison) {
  poison_ = poison;
  for (const Slot& slot : slots_) {
    if (is_lean_ && slot.placement.access == Access::in_place)
      queue_.copy(device_.get() + slot.data, before_.get() + slot.data, slot.data_end - slot.data);
    poison_slot(slot, (is_lean_ ? device_ : before_).get());
  }
  if (is_lean_) input_pieces_ = hashed_input_pieces();
  queue_.transfer({Transfer{.to = device_.get(), .from = before_.get(), .bytes = is_lean_ ? 0 : bytes_},
                   workspace_.poisoning(poison.workspace)});
}

std::vector<std::byte*> Arena::upload_beside(GuardPage page) {
  const auto first_of = [](const Slot& slot) { return slot.data / kBaseAlignment * kBaseAlignment; };
  const auto bytes_of = [&](const Slot& slot) { return aligned(slot.data_end) - first_of(slot); };
  if (is_lean_ ||
      std::ranges::any_of(slots_, [&](const Slot& slot) { return bytes_of(slot) > kBytesBetweenGuardPages; }))
    return {};
  while (between_guard_pages_.size() < slots_.size()) {
    Memory memory = queue_.allocate_between_guard_pages();
    if (!memory) return {};
    between_guard_pages_.push_back(std::move(memory));
  }
  const auto start_of = [&](std::size_t number) {
    return between_guard_pages_[number].get() +
           (page == GuardPage::after ? kBytesBetweenGuardPages - bytes_of(slots_[number]) : 0);
  };
  for (std::size_t number = 0; number < slots_.size(); ++number) {
    const Slot& slot = slots_[number];
    if (bytes_of(slot) > 0) queue_.copy(start_of(number), before_.get() + first_of(slot), bytes_of(slot));
  }
  queue_.transfer({workspace_.poisoning(poison_.workspace)});
  std::vector<std::byte*> addresses;
  for (const TensorView& tensor : views([&](std::size_t number) {
         return TensorView{.data = start_of(number) + slots_[number].data % kBaseAlignment};
       }))
    addresses.push_back(tensor.data);
  return addresses;
}

void Arena::make_room_for(RunResult result) {
  after_.at(result).reserve(bytes_ + GuardedWorkspace::kGuardBytes, queue_, &Queue::allocate_staging);
}

void Arena::download(RunResult result) {
  make_room_for(result);
  std::byte* image = after_.at(result).get();

  for (const Slot& slot : slots_) {
    if (is_lean_ && result == kFirstRun && is_written(slot.placement.access))
      queue_.copy(image + slot.data, device_.get() + slot.data, slot.data_end - slot.data);
  }
  queue_.transfer(workspace_.with_guards_copied(
      {.to = image, .from = device_.get(), .bytes = is_lean_ ? 0 : bytes_}, image + bytes_));
}

void Arena::mend_inputs(const std::function<void()>& write_inputs) {
  changed_input_.reset();
  if (!is_lean_) return;
  const std::vector<Piece> pieces = hashed_input_pieces();
  const auto changed = std::ranges::mismatch(pieces, input_pieces_).in1;
  if (changed == pieces.end()) return;
  const std::byte* start = device_.get() + changed->begin;
  const std::vector<std::byte> as_changed(start, start + (changed->end - changed->begin));
  write_inputs();
  for (const Slot& slot : slots_) {
    if (slot.placement.access == Access::input) poison_slot(slot, device_.get());
  }
  changed_input_ =
      changed->begin + first_difference(start, as_changed.data(), 0, std::ssize(as_changed)).value_or(0);
}

std::optional<Index> Arena::first_changed_byte(const Slot& slot, RunResult result) const {
  const std::byte* image = (is_lean_ ? device_ : after_.at(result)).get();
  if (!is_written(slot.placement.access)) {
    if (!is_lean_) return first_difference(before_.get(), image, slot.begin, slot.end);
    return changed_input_ >= slot.begin && changed_input_ < slot.end ? changed_input_ : std::nullopt;
  }
  std::optional<Index> at;
  for_each_gap(slot, [&](Index begin, Index end) {
    // A stretch is all poison if its first byte is, and every byte equals the next.
    if (at || begin == end) return;
    if (image[begin] != poison_.output) {
      at = begin;
    } else if (const auto last_intact = first_difference(image, image + 1, begin, end - 1)) {
      at = *last_intact + 1;
    }
  });
  return at;
}

std::optional<GuardViolation> Arena::find_stray_write(RunResult result) const {
  for (int operand = 0; operand < std::ssize(slots_); ++operand) {
    const Slot& slot = slots_[operand];
    if (const std::optional<Index> at = first_changed_byte(slot, result))
      return slot.stray_write_at(operand, *at);
  }
  return workspace_.find_stray_write(after_.at(result).get() + bytes_, poison_.workspace);
}

}  // namespace ulpfuzz
