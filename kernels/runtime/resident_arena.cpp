#include "kernels/runtime/resident_arena.hpp"

#include "core/fill.hpp"

namespace ulpfuzz {
namespace {

// Pinning more would take longer than it saves.
constexpr Index kLargestPinnedTile = Index{256} << 20;

// Row-major, but the axes that `stored` broadcasts stay so.
Geometry dense_like(const Axes& shape, const Geometry& stored) {
  Layout layout;
  for (int axis = 0; axis < shape.rank(); ++axis)
    layout.broadcast |= stored.strides[axis] == 0 ? 1U << axis : 0;
  return lay_out(shape, layout);
}

Geometry dense(const Axes& shape) { return lay_out(shape, {}); }

// In the order in which `order_of` lies in memory.
ElementWalk walk(DType dtype, const Geometry& from, const Geometry& to, const Geometry& order_of) {
  ElementWalk result{dtype, element_count(order_of.shape), 0, {}};
  for (const Index entry : order_of.storage_order()) {
    const auto axis = static_cast<int>(entry);
    if (order_of.shape[axis] > 1)
      result.axes[result.rank++] = {order_of.shape[axis], {from.strides[axis], to.strides[axis]}};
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

void apply_overrides(const Operand& operand, const Axes& origin, const TensorView& block) {
  for (const Override& entry : operand.overrides) {
    const Axes at = relative_to(origin, entry.at);
    bool is_inside = block.size() > 0;
    for (int axis = 0; axis < at.rank(); ++axis)
      is_inside = is_inside &&
                  (block.geometry.strides[axis] == 0 || (at[axis] >= 0 && at[axis] < block.shape()[axis]));
    if (is_inside) block.set(at, entry.value);
  }
}

}  // namespace

bool ResidentArena::takes(const Case& test_case) {
  return std::ranges::all_of(test_case.operands,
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
  workspace_.reserve(workspace_bytes, queue_);
}

std::byte* ResidentArena::address(const Resident& operand, Index offset) const {
  const Slot& slot = operand.slot;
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
  for (const Resident& operand : operands_) {
    const Slot& slot = operand.slot;
    queue_.fill(image_.get() + slot.begin, poison_of(operand), slot.end - slot.begin);
    if (operand.plan) queue_.generate(*operand.plan, address(operand));
    for (const Patch& patch : operand.patches) {
      queue_.copy(address(operand, patch.offset), reinterpret_cast<const std::byte*>(&patch.bits),
                  size_of(slot.placement.dtype));
    }
  }
  workspace_.poison(poison.workspace, queue_);
}

void ResidentArena::save_results(RunResult result) {
  std::uint64_t& digest = digests_.at(result) = 0;
  for (const Resident& operand : operands_) {
    if (is_written(operand.slot.placement.access))
      digest = mix(digest) + queue_.digest(walk_out_of(operand.slot.placement), address(operand));
  }
  if (result == kLaterRun && digest == digests_[kFirstRun]) return;
  Buffer& saved = results_.at(result);
  saved.reserve(result_bytes_, queue_, &Queue::allocate);
  for (const Resident& operand : operands_) {
    if (is_written(operand.slot.placement.access))
      queue_.copy_elements(walk_out_of(operand.slot.placement), saved.get() + operand.saved_at,
                           address(operand));
  }
}

void ResidentArena::turn_to_poison(const Resident& operand) {
  const auto& [access, dtype, geometry, offset] = operand.slot.placement;
  if (is_written(access)) {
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
  save_results(result);
  for (int number = 0; number < std::ssize(operands_); ++number) {
    const Resident& operand = operands_[number];
    const Slot& slot = operand.slot;
    if (slot.placement.access == Access::absent) continue;
    turn_to_poison(operand);
    if (const auto at =
            queue_.find_other(image_.get() + slot.begin, slot.end - slot.begin, poison_of(operand)))
      return slot.stray_write_at(number, slot.begin + *at);
  }
  std::array<std::byte, GuardedWorkspace::kGuardBytes> guards{};
  workspace_.copy_guards(guards.data(), queue_);
  queue_.synchronize();
  return workspace_.find_stray_write(guards.data(), poison_.workspace);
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
    const auto& [access, dtype, geometry, offset] = operands_[number].slot.placement;
    const Axes& shape = blocks[number].shape;
    // A reference needs only the shape of an output, not its data.
    if (access == Access::output) views[number] = {dtype, {shape, Axes::zeros(shape.rank())}};
    if (is_read(access)) views[number] = {dtype, dense_like(shape, geometry)};
  }
  const auto is_input = [&](std::size_t number) { return is_read(operands_[number].slot.placement.access); };
  views = fetch(std::move(views), staged_inputs_, [&](std::size_t number, const TensorView& block) {
    if (is_input(number))
      queue_.generate(plan_fill(case_->operands[number], case_->seed, block.geometry, blocks[number].origin),
                      block.data);
  });
  for (std::size_t number = 0; number < views.size(); ++number) {
    if (is_input(number)) apply_overrides(case_->operands[number], blocks[number].origin, views[number]);
  }
  return views;
}

std::vector<TensorView> ResidentArena::outputs(const std::vector<Block>& blocks, RunResult result) {
  std::vector<TensorView> views(operands_.size());
  for (std::size_t number = 0; number < views.size(); ++number) {
    const Placement& placement = operands_[number].slot.placement;
    if (is_written(placement.access)) views[number] = {placement.dtype, dense(blocks[number].shape)};
  }
  const Buffer& saved = results_.at(digests_.at(result) == digests_[kFirstRun] ? kFirstRun : kLaterRun);
  return fetch(
      std::move(views), staged_results_.at(result), [&](std::size_t number, const TensorView& block) {
        const Resident& operand = operands_[number];
        const Geometry whole = dense(operand.slot.placement.geometry.shape);
        const Index start = operand.saved_at + whole.offset_of(blocks[number].origin) * size_of(block.dtype);
        queue_.copy_elements(walk(block.dtype, whole, block.geometry, block.geometry), block.data,
                             saved.get() + start);
      });
}

}  // namespace ulpfuzz
