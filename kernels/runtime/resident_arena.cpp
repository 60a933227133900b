#include "kernels/runtime/resident_arena.hpp"

#include "core/fill.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kWordBytes = sizeof(std::uint64_t);

// Pinning more would take longer than it saves.
constexpr Index kLargestPinnedTile = Index{256} << 20;

Geometry dense(const Axes& shape) { return lay_out(shape, {}); }

// In the order in which `order_of` lies in memory.
ElementWalk walk(DType dtype, const Geometry& from, const Geometry& to, const Geometry& order_of) {
  ElementWalk result{dtype, element_count(order_of.shape), 0, {}};
  for (const Index entry : order_of.storage_order()) {
    const auto axis = static_cast<int>(entry);
    const Index extent = order_of.shape[axis];
    if (extent <= 1) continue;
    ElementWalk::Axis next{extent, {from.strides[axis], to.strides[axis]}};
    // Each axis costs a division, so those that continue each other become one.
    if (const auto& last = result.axes[std::max(result.rank - 1, 0)];
        result.rank > 0 && last.strides.from == extent * next.strides.from &&
        last.strides.to == extent * next.strides.to) {
      next.extent *= last.extent;
      --result.rank;
    }
    result.axes[result.rank++] = next;
  }
  return result;
}

ElementWalk walk_out_of(const Placement& placement) {
  return walk(placement.dtype, placement.geometry, dense(placement.geometry.shape), placement.geometry);
}

Index dense_bytes(const Placement& placement) {
  return is_written(placement.access)
             ? aligned(element_count(placement.geometry.shape) * size_of(placement.dtype))
             : 0;
}

std::uint64_t recipe_bits_at(const Case& test_case, const Operand& operand, const Geometry& geometry,
                             const Axes& at) {
  Axes single;
  for (int axis = 0; axis < at.rank(); ++axis) single.push_back(1);
  std::uint64_t bits = 0;
  fill_from_recipe(plan_fill(operand, test_case.seed, {single, geometry.strides}, at),
                   reinterpret_cast<std::byte*>(&bits));
  return bits;
}

}  // namespace

Geometry dense_like(const Axes& shape, const Geometry& stored) {
  Layout layout;
  for (int axis = 0; axis < shape.rank(); ++axis)
    layout.broadcast |= stored.strides[axis] == 0 ? 1U << axis : 0;
  return lay_out(shape, layout);
}

bool ResidentArena::takes(const Case& test_case, const Placements& placements) {
  return std::ranges::none_of(placements, [](const Placement& each) { return each.scattered.has_value(); }) &&
         std::ranges::all_of(test_case.operands,
                             [](const Operand& each) { return each.literal.empty() && !each.file; });
}

double ResidentArena::device_bytes(const Placements& placements) {
  auto bytes = static_cast<double>(make_slots(placements).back().end);
  for (const Placement& placement : placements) bytes += static_cast<double>(dense_bytes(placement));
  return bytes;
}

void ResidentArena::place(const Case& test_case, const Placements& placements, Index workspace_bytes) {
  case_ = &test_case;
  operands_.clear();
  result_bytes_ = 0;
  for (const Slot& slot : make_slots(placements)) {
    const Operand& operand = test_case.operands[operands_.size()];
    const Geometry& geometry = slot.placement.geometry;
    Resident& resident = operands_.emplace_back(Resident{.slot = slot, .saved_at = result_bytes_});
    result_bytes_ += dense_bytes(slot.placement);
    if (!is_read(slot.placement.access)) continue;
    resident.plan = plan_fill(operand, test_case.seed, geometry);
    for (const auto& [at, value] : operand.overrides) {
      const Index offset = geometry.offset_of(at);
      std::erase_if(resident.patches, [&](const Patch& earlier) { return earlier.offset == offset; });
      resident.patches.push_back(
          {offset, encode(operand.dtype, value), recipe_bits_at(test_case, operand, geometry, at)});
    }
  }
  image_.reserve(operands_.back().slot.end, queue_, &Queue::allocate);
  results_[kFirstRun].reserve(result_bytes_, queue_, &Queue::allocate);
  scratch_.reserve(kBaseAlignment, queue_, &Queue::allocate);
  words_.reserve(2 * std::ssize(operands_) * kWordBytes, queue_, &Queue::allocate);
  staged_words_.reserve(2 * std::ssize(operands_) * kWordBytes + GuardedWorkspace::kGuardBytes, queue_,
                        &Queue::allocate_staging);
  workspace_.reserve(workspace_bytes, queue_);
}

const ResidentArena::Resident& ResidentArena::holder_of(const Resident& operand) const {
  const std::optional<int>& input = operand.slot.placement.memory_of;
  return input ? operands_[*input] : operand;
}

std::byte* ResidentArena::address(const Resident& operand, Index offset) const {
  const Slot& slot = holder_of(operand).slot;
  if (slot.placement.access == Access::absent) return nullptr;
  return image_.get() + slot.data + offset * size_of(slot.placement.dtype);
}

std::vector<std::byte*> ResidentArena::device_addresses() const {
  std::vector<std::byte*> addresses;
  for (const Resident& operand : operands_) addresses.push_back(address(operand));
  return addresses;
}

std::byte ResidentArena::poison_of(const Resident& operand) const {
  return is_written(operand.slot.placement.access) ? poison_.output : poison_.padding;
}

void ResidentArena::prepare(Poison poison) {
  poison_ = poison;
  for (Resident& operand : operands_) {
    const Slot& slot = operand.slot;
    const Geometry& geometry = slot.placement.geometry;
    const auto poisoning = [&](Index begin, Index end) {
      return Transfer{.to = image_.get() + begin, .value = poison_of(operand), .bytes = end - begin};
    };
    if (slot.placement.access == Access::absent) continue;
    if (operand.is_intact && geometry.span() == element_count(geometry.stored().shape)) {
      queue_.transfer({poisoning(slot.begin, slot.data), poisoning(slot.data_end, slot.end)});
      continue;
    }
    queue_.fill(image_.get() + slot.begin, poison_of(operand), slot.end - slot.begin);
    if (operand.plan) queue_.generate(*operand.plan, address(operand));
    for (const Patch& patch : operand.patches) {
      queue_.copy(address(operand, patch.offset), reinterpret_cast<const std::byte*>(&patch.bits),
                  size_of(slot.placement.dtype));
    }
  }
  queue_.transfer({Transfer{.to = words_.get(), .bytes = 2 * std::ssize(operands_) * kWordBytes},
                   workspace_.poisoning(poison.workspace)});
  take_digests(words_.get(), false);
}

// An input's covers all the bytes of its slot, and a result's only its elements.
void ResidentArena::take_digests(std::byte* words, bool of_results) {
  for (const Resident& operand : operands_) {
    const Slot& slot = operand.slot;
    const Index count = (slot.end - slot.begin) / kWordBytes;
    if (slot.placement.access == Access::input)
      queue_.digest({DType::i64, count, 1, {{count, {1, 1}}}}, image_.get() + slot.begin, words);
    if (of_results && is_written(slot.placement.access))
      queue_.digest(walk_out_of(slot.placement), address(operand), words);
    words += kWordBytes;
  }
}

// Waits for them. The workspace's guard bands come after them.
const std::uint64_t* ResidentArena::fetch_words() {
  const Index bytes = 2 * std::ssize(operands_) * kWordBytes;
  queue_.transfer(workspace_.with_guards_copied(
      {.to = staged_words_.get(), .from = words_.get(), .bytes = bytes}, staged_words_.get() + bytes));
  queue_.synchronize();
  return reinterpret_cast<const std::uint64_t*>(staged_words_.get());
}

void ResidentArena::save_results(RunResult result, const std::uint64_t* digests) {
  std::uint64_t& digest = digests_.at(result) = 0;
  for (std::size_t number = 0; number < operands_.size(); ++number) {
    if (is_written(operands_[number].slot.placement.access)) digest = mix(digest) + digests[number];
  }
  if (result == kLaterRun && digest == digests_[kFirstRun]) return;
  Buffer& buffer = results_.at(result);
  buffer.reserve(result_bytes_, queue_, &Queue::allocate);
  for (const Resident& operand : operands_) {
    if (is_written(operand.slot.placement.access))
      queue_.copy_elements(walk_out_of(operand.slot.placement), buffer.get() + operand.saved_at,
                           address(operand));
  }
}

void ResidentArena::turn_to_poison(const Resident& operand) {
  const DType dtype = operand.slot.placement.dtype;
  const Geometry& geometry = operand.slot.placement.geometry;
  if (is_written(operand.slot.placement.access)) {
    if (geometry.span() == element_count(geometry.shape))
      return queue_.fill(address(operand), poison_.output, geometry.span() * size_of(dtype));
    const Geometry one_element{geometry.shape, Axes::zeros(geometry.shape.rank())};
    queue_.fill(scratch_.get(), poison_.output, size_of(dtype));
    queue_.copy_elements(walk(dtype, one_element, geometry, geometry), address(operand), scratch_.get());
    return;
  }
  for (const Patch& patch : operand.patches) {
    std::uint64_t bits = 0;
    queue_.copy(reinterpret_cast<std::byte*>(&bits), address(operand, patch.offset), size_of(dtype));
    queue_.synchronize();
    bits ^= patch.bits ^ patch.recipe_bits;
    queue_.copy(address(operand, patch.offset), reinterpret_cast<const std::byte*>(&bits), size_of(dtype));
    queue_.synchronize();
  }
  queue_.cancel(operand.plan.value(), address(operand), poison_.padding);
}

std::optional<GuardViolation> ResidentArena::collect(RunResult result) {
  const Index count = std::ssize(operands_);
  take_digests(words_.get() + count * kWordBytes, true);
  const std::uint64_t* words = fetch_words();
  save_results(result, words + count);
  queue_.fill(words_.get(), std::byte{0xff}, count * kWordBytes);
  for (Index number = 0; number < count; ++number) {
    Resident& operand = operands_[number];
    const Slot& slot = operand.slot;
    operand.is_intact = slot.placement.access == Access::input && words[number] == words[count + number];
    if (operand.is_intact || slot.placement.access == Access::absent) continue;
    turn_to_poison(operand);
    queue_.find_other(image_.get() + slot.begin, slot.end - slot.begin, poison_of(operand),
                      words_.get() + number * kWordBytes);
  }
  words = fetch_words();
  for (int number = 0; number < count; ++number) {
    const Slot& slot = operands_[number].slot;
    if (const auto at = static_cast<Index>(words[number]); at >= 0)
      return slot.stray_write_at(number, slot.begin + at);
  }
  return workspace_.find_stray_write(staged_words_.get() + 2 * count * kWordBytes, poison_.workspace);
}

std::optional<TensorView> ResidentArena::intact(int operand, const Block& block) const {
  const Resident& resident = operands_[operand];
  const DType dtype = resident.slot.placement.dtype;
  const Geometry& geometry = resident.slot.placement.geometry;
  if (!resident.is_intact || geometry.strides[geometry.shape.rank() - 1] > 1) return std::nullopt;
  return TensorView{
      dtype, {block.shape, geometry.strides}, address(resident, geometry.offset_of(block.origin))};
}

void ResidentArena::generate(int operand, const Axes& origin, const TensorView& block) {
  const Operand& values = case_->operands[operand];
  queue_.generate(plan_fill(values, case_->seed, block.geometry, origin), block.data);
  for (const Override& entry : values.overrides) {
    const Axes at = relative_to(origin, entry.at);
    bool is_inside = block.size() > 0;
    for (int axis = 0; axis < at.rank(); ++axis)
      is_inside = is_inside &&
                  (block.geometry.strides[axis] == 0 || (at[axis] >= 0 && at[axis] < block.shape()[axis]));
    const std::uint64_t bits = encode(block.dtype, entry.value);
    if (is_inside)
      queue_.copy(block.data + block.geometry.offset_of(at) * size_of(block.dtype),
                  reinterpret_cast<const std::byte*>(&bits), size_of(block.dtype));
  }
}

TensorView ResidentArena::saved(int operand, const Block& block, RunResult result) const {
  const Resident& resident = holder_of(operands_[operand]);
  const DType dtype = resident.slot.placement.dtype;
  const Geometry whole = dense(resident.slot.placement.geometry.shape);
  const Buffer& buffer = results_.at(digests_.at(result) == digests_[kFirstRun] ? kFirstRun : kLaterRun);
  return {dtype,
          {block.shape, whole.strides},
          buffer.get() + resident.saved_at + whole.offset_of(block.origin) * size_of(dtype)};
}

// Gives each view that has a shape its data in host memory. make(number, view) first fills it on the device.
template <class Make>
std::vector<TensorView> ResidentArena::fetch(std::vector<TensorView> views, Buffer& staging, Make make) {
  std::vector<Index> starts{0};
  for (const TensorView& view : views)
    starts.push_back(starts.back() + aligned(view.geometry.span() * size_of(view.dtype)));
  const Index bytes = starts.back();
  scratch_.reserve(bytes, queue_, &Queue::allocate);
  if (bytes <= kLargestPinnedTile) {
    staging.reserve(bytes, queue_, &Queue::allocate_staging);
  } else {
    staging.reserve(bytes, *device(DeviceKind::cpu).make_queue(), &Queue::allocate);
  }
  for (std::size_t number = 0; number < views.size(); ++number) {
    TensorView& view = views[number];
    if (view.shape().rank() == 0) continue;
    make(number, TensorView{view.dtype, view.geometry, scratch_.get() + starts[number]});
    view.data = staging.get() + starts[number];
  }
  queue_.copy(staging.get(), scratch_.get(), bytes);
  queue_.synchronize();
  return views;
}

std::vector<TensorView> ResidentArena::inputs(const std::vector<Block>& blocks) {
  std::vector<TensorView> views(operands_.size());
  for (std::size_t number = 0; number < views.size(); ++number) {
    const Placement& placement = operands_[number].slot.placement;
    const Axes& shape = blocks[number].shape;
    // A reference needs only the shape of an output, not its data.
    if (placement.access == Access::output || placement.memory_of)
      views[number] = {placement.dtype, {shape, Axes::zeros(shape.rank())}};
    if (is_read(placement.access)) views[number] = {placement.dtype, dense_like(shape, placement.geometry)};
  }
  return fetch(std::move(views), staged_inputs_, [&](std::size_t number, const TensorView& block) {
    if (is_read(operands_[number].slot.placement.access))
      generate(static_cast<int>(number), blocks[number].origin, block);
  });
}

std::vector<TensorView> ResidentArena::outputs(const std::vector<Block>& blocks, RunResult result) {
  std::vector<TensorView> views(operands_.size());
  for (std::size_t number = 0; number < views.size(); ++number) {
    const Placement& placement = holder_of(operands_[number]).slot.placement;
    if (is_written(placement.access)) views[number] = {placement.dtype, dense(blocks[number].shape)};
  }
  return fetch(std::move(views), staged_results_.at(result),
               [&](std::size_t number, const TensorView& block) {
                 const TensorView from = saved(static_cast<int>(number), blocks[number], result);
                 queue_.copy_elements(walk(block.dtype, from.geometry, block.geometry, block.geometry),
                                      block.data, from.data);
               });
}

}  // namespace ulpfuzz
