// An arena that stays on the device, for a case too large to copy back and forth. Inputs are generated there,
// and results are compared there. The host gets only the tiles that it asks for.
//
// After a run, each element is turned back into poison: a result once it has been saved, and an input by
// cancelling its recipe's bits. Any byte that then is not poison was written by the target where it may not
// write.
#pragma once

#include <array>

#include "kernels/runtime/slots.hpp"

namespace ulpfuzz {

class ResidentArena {
 public:
  // A block of an operand.
  struct Block {
    Axes origin;
    Axes shape;
  };

  explicit ResidentArena(Queue& queue) : queue_(queue) {}

  // Whether the case's inputs can be made on the device.
  static bool takes(const Case& test_case);

  // What it needs on the device, with no workspace and no tile, for a target that repeats.
  static double device_bytes(const Placements& placements);

  // The case must outlive its use. Allocations are kept from case to case.
  void place(const Case& test_case, const Placements& placements, Index workspace_bytes);

  std::vector<std::byte*> device_addresses() const;
  std::byte* workspace() const { return workspace_.get(); }

  // Before and after each run.
  void prepare(Poison poison);
  std::optional<GuardViolation> collect(RunResult result);

  std::uint64_t digest(RunResult result) const { return digests_.at(result); }

  // A block of each operand, in host memory. The inputs and each run's outputs have their own buffer, which
  // is valid until the same one is asked for again.
  std::vector<TensorView> inputs(const std::vector<Block>& blocks);
  std::vector<TensorView> outputs(const std::vector<Block>& blocks, RunResult result);

 private:
  // An override, at its offset in the operand.
  struct Patch {
    Index offset;
    std::uint64_t bits;
    std::uint64_t recipe_bits;
  };

  struct Resident {
    Slot slot;
    std::optional<FillPlan> plan;  // if it is read
    std::vector<Patch> patches;
    Index saved_at;  // in a buffer of results
  };

  std::byte* address(const Resident& operand, Index offset = 0) const;
  std::byte poison_of(const Resident& operand) const;
  void save_results(RunResult result);
  void turn_to_poison(const Resident& operand);
  template <class Make>
  std::vector<TensorView> fetch(std::vector<TensorView> views, Buffer& staging, Make make);

  Queue& queue_;
  const Case* case_ = nullptr;
  std::vector<Resident> operands_;
  Index result_bytes_ = 0;
  Poison poison_{};
  Buffer image_;
  GuardedWorkspace workspace_;
  std::array<Buffer, 2> results_;  // dense; the later one is saved only if it differs
  std::array<std::uint64_t, 2> digests_{};
  Buffer scratch_;
  Buffer staged_inputs_;
  std::array<Buffer, 2> staged_results_;
};

}  // namespace ulpfuzz
