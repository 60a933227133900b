// The memory of one run. Every operand and the workspace lie between guard bands, and every byte that is not
// an input is filled with a known pattern, the poison. Host copies from before and after a run show what the
// target wrote.
//
// Those copies would be most of a large case's memory. So for a CPU target the arena can be "lean": it copies
// only what a run overwrites, and checks the inputs by their hashes.
//
// An operand whose real axes do not fold into the op's is scattered from a packed copy, and gathered into
// one.
#pragma once

#include <array>
#include <functional>
#include <optional>

#include "kernels/runtime/guard_page.hpp"
#include "kernels/runtime/slots.hpp"

namespace ulpfuzz {

class Arena {
 public:
  explicit Arena(Queue& queue) : queue_(queue) {}

  // What an arena needs on the device for these operands.
  static Index image_bytes(const Placements& placements);

  // The host memory that checking them takes, with the arena as lean as it can be.
  static double host_bytes(const Placements& placements, DeviceKind device);

  // Allocations are kept from case to case.
  void place(const Placements& placements, Index workspace_bytes);

  // Call this after `place` and before any input is written, and only if the inputs can be written again. In
  // a lean arena, `outputs(kLaterRun)` is valid only until the next run.
  void be_lean_if_large(DeviceKind device);

  std::vector<TensorView> inputs() const;
  std::vector<TensorView> outputs(RunResult result) const;
  TensorView input_as_passed(int operand) const;  // in its real axes
  std::vector<std::byte*> device_addresses() const;
  std::byte* workspace() const { return workspace_.get(); }

  // Makes an input's elements on the device, and copies them to its view in `inputs`.
  void generate_on_device(int operand, const FillPlan& plan);

  // Call the first once `inputs` are written, and the second once a run's downloads have ended.
  void scatter_inputs();
  void gather_outputs(RunResult result);

  // `upload` queues the copies and the poisoning before a run. `download` queues the copies after it that
  // `outputs` and `find_stray_write` read.
  void upload(Poison poison);
  void download(RunResult result);

  // In place of `upload`: queues a copy of each operand to memory of its own beside a guard page, and returns
  // their addresses. Empty if an operand is too large for that, or the device has no such memory.
  std::vector<std::byte*> upload_beside(GuardPage page);

  // Allocates ahead of time what `download` would otherwise allocate.
  void make_room_for(RunResult result);

  // After a run. If it has changed the inputs of a lean arena, `write_inputs` is called to bring them back.
  void mend_inputs(const std::function<void()>& write_inputs);

  // For the latest run only.
  std::optional<GuardViolation> find_stray_write(RunResult result) const;

 private:
  struct Piece {
    Index begin;
    Index end;
    std::uint64_t hash;
    bool operator==(const Piece&) const = default;
  };

  // The packed copies of a scattered operand.
  struct Packed {
    Buffer before;
    std::array<Buffer, 2> after;
  };

  template <class Visit>
  static void for_each_gap(const Slot& slot, Visit visit);
  const Buffer& image_before(Access access) const;
  std::vector<TensorView> views(const std::function<TensorView(std::size_t)>& view_of) const;
  void poison_slot(const Slot& slot, std::byte* image) const;
  std::vector<Piece> hashed_input_pieces() const;
  std::optional<Index> first_changed_byte(const Slot& slot, RunResult result) const;

  Queue& queue_;
  std::vector<Slot> slots_;
  std::vector<Packed> packed_;  // for each slot
  Index bytes_ = 0;
  Poison poison_{};
  Buffer device_;
  GuardedWorkspace workspace_;
  std::vector<Memory> between_guard_pages_;  // for each slot
  Buffer before_;
  std::array<Buffer, 2> after_;  // each ends with copies of the workspace's two guard bands

  bool is_lean_ = false;
  std::vector<Piece> input_pieces_;     // as they were before the run
  std::optional<Index> changed_input_;  // the first byte of an input's slot that the run changed
};

}  // namespace ulpfuzz
