// The memory of one run: every operand and the workspace between guard bands, with poison in all that is
// not an input. Host images of it from before and after a run show what the target did.
//
// Those images would be most of a large case's memory. So where the target itself runs in host memory, the
// arena can be lean: it copies only what a run replaces, and knows the inputs by their hashes.
#pragma once

#include <array>
#include <functional>
#include <optional>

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

  // After `place` and before any input is written, for a caller that can write the inputs a second time.
  // In a lean arena, `outputs(kLaterRun)` holds only until the next run.
  void be_lean_if_large(DeviceKind device);

  std::vector<TensorView> inputs() const;
  std::vector<TensorView> outputs(RunResult result) const;
  std::vector<std::byte*> device_addresses() const;
  std::byte* workspace() const { return workspace_.get(); }

  // Makes an input's elements on the device, and copies them to its view in `inputs`.
  void generate_on_device(int operand, const FillPlan& plan);

  // Queues all that a run needs beforehand, and then the copies that `outputs` and `find_stray_write` need.
  void upload(Poison poison);
  void download(RunResult result);

  // For a caller that does not want `download` to take the time.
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

  template <class Visit>
  static void for_each_gap(const Slot& slot, Visit visit);
  std::vector<TensorView> views(const std::function<const Buffer&(Access)>& image_for) const;
  void poison_slot(const Slot& slot, std::byte* image) const;
  std::vector<Piece> hashed_input_pieces() const;
  std::optional<Index> first_changed_byte(const Slot& slot, RunResult result) const;

  Queue& queue_;
  std::vector<Slot> slots_;
  Index bytes_ = 0;
  Poison poison_{};
  Buffer device_;
  GuardedWorkspace workspace_;
  Buffer before_;
  std::array<Buffer, 2> after_;  // each ends with copies of the workspace's two guard bands

  bool is_lean_ = false;
  std::vector<Piece> input_pieces_;     // as they were before the run
  std::optional<Index> changed_input_;  // the first byte of an input's slot that the run changed
};

}  // namespace ulpfuzz
