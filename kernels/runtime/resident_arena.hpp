// An arena that stays on the device, for a case too large to copy back and forth quickly. Inputs are
// generated there, and results are compared there. The host gets only the tiles that it asks for.
//
// An input and its guard bands must have the same digest after a run as before it. Each element of a result,
// once saved, is turned back into poison, and so is each of an input that changed, by cancelling its recipe's
// bits. Any byte that then is not poison was written by the target where it may not write.
#pragma once

#include <array>

#include "kernels/runtime/slots.hpp"

namespace ulpfuzz {

// Row-major, but the axes that `stored` broadcasts stay so.
Geometry dense_like(const Axes& shape, const Geometry& stored);

class ResidentArena {
 public:
  // A block of an operand.
  struct Block {
    Axes origin;
    Axes shape;
  };

  explicit ResidentArena(Queue& queue) : queue_(queue) {}

  // Whether the case's inputs can be made on the device, and its operands be read there in the op's shapes.
  static bool takes(const Case& test_case, const Placements& placements);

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

  // A block of one operand on the device. An input's is made in `block`, which `dense_like` laid out.
  void generate(int operand, const Axes& origin, const TensorView& block);
  // The input as the image holds it, unless a run has changed it or its rows are not contiguous.
  std::optional<TensorView> intact(int operand, const Block& block) const;
  TensorView saved(int operand, const Block& block, RunResult result) const;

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
    Index saved_at;          // in a buffer of results
    bool is_intact = false;  // an input that the image still holds
  };

  const Resident& holder_of(const Resident& operand) const;
  std::byte* address(const Resident& operand, Index offset = 0) const;
  std::byte poison_of(const Resident& operand) const;
  void take_digests(std::byte* words, bool of_results);
  const std::uint64_t* fetch_words();
  void save_results(RunResult result, const std::uint64_t* digests);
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
  Buffer words_;  // two rows of one for each operand: for before a run, and after it
  Buffer staged_words_;
  Buffer scratch_;
  Buffer staged_inputs_;
  std::array<Buffer, 2> staged_results_;
};

}  // namespace ulpfuzz
