// The memory of one run: every operand and the workspace between guard bands, with poison in all that is
// not an input. Host images of it from before and after a run show what the target did.
//
// Those images would be most of a large case's memory. So where the target itself runs in host memory, the
// arena can be lean: it copies only what a run replaces, and knows the inputs by their hashes.
#pragma once

#include <array>
#include <functional>
#include <optional>

#include "kernels/runtime/device.hpp"
#include "kernels/runtime/placement.hpp"

namespace ulpfuzz {

// Each is a byte, repeated.
struct Poison {
  std::byte output;  // with its guard bands and the gaps between its elements
  std::byte workspace;
  std::byte padding;  // the guard bands and gaps of inputs
};

// NaN in every format.
constexpr Poison kNanPoison{std::byte{0xff}, std::byte{0xff}, std::byte{0xff}};

// Large and finite in every format, which max() cannot swallow. They differ, so a copy of one over another
// shows.
constexpr Poison kFinitePoison{std::byte{0x7b}, std::byte{0x7a}, std::byte{0x79}};

// A write to memory that the target was not given for writing.
struct Trespass {
  static constexpr int kWorkspace = -1;
  enum class Place { before, inside, after };

  int operand;
  Place place;
  Index distance;  // bytes before the start, from the start, or past the end
};

class Arena {
 public:
  // The arena keeps two results, so that one run can be compared with another.
  enum Result { kFirst, kLater };

  explicit Arena(Queue& queue) : queue_(queue) {}

  // What an arena needs on the device for these operands.
  static Index image_bytes(const Placements& placements);

  // The host memory that checking them takes, with the arena as lean as it can be.
  static double host_bytes(const Placements& placements, DeviceKind device);

  // Allocations are kept from case to case.
  void place(const Placements& placements, Index workspace_bytes);

  // After `place` and before any input is written, for a caller that can write the inputs a second time.
  // In a lean arena, `outputs(kLater)` holds only until the next run.
  void be_lean_if_large(DeviceKind device);

  std::vector<TensorView> inputs() const;
  std::vector<TensorView> outputs(Result result) const;
  std::vector<std::byte*> device_addresses() const;
  std::byte* workspace() const;

  // Makes an input's elements on the device, and copies them to its view in `inputs`.
  void generate_on_device(int operand, const FillPlan& plan);

  // Queues all that a run needs beforehand, and then the copies that `outputs` and `find_trespass` need.
  void upload(Poison poison);
  void download(Result result);

  // After a run. If it has changed the inputs of a lean arena, `write_inputs` is called to bring them back.
  void mend_inputs(const std::function<void()>& write_inputs);

  // For the latest run only.
  std::optional<Trespass> find_trespass(Result result) const;

 private:
  struct Slot {
    Placement placement;
    Index begin;  // of the guard band in front
    Index data;
    Index data_end;
    Index end;
  };
  struct Buffer {
    Memory memory;
    Index capacity = 0;
    std::byte* get() const { return memory.get(); }
  };

  struct Piece {
    Index begin;
    Index end;
    std::uint64_t hash;
    bool operator==(const Piece&) const = default;
  };

  static std::vector<Slot> make_slots(const Placements& placements);
  template <class Visit>
  static void for_each_gap(const Slot& slot, Visit visit);
  void reserve(Buffer& buffer, Index bytes, Memory (Queue::*allocate)(Index));
  void reserve_images();
  std::vector<TensorView> views(const std::function<const Buffer&(Access)>& image_for) const;
  void poison_slot(const Slot& slot, std::byte* image) const;
  std::vector<Piece> hashed_input_pieces() const;
  std::optional<Index> first_changed_byte(const Slot& slot, Result result) const;

  Queue& queue_;
  std::vector<Slot> slots_;
  Index bytes_ = 0;
  Index workspace_bytes_ = 0;
  Poison poison_{};
  Buffer device_;
  Buffer device_workspace_;
  Buffer before_;
  std::array<Buffer, 2> after_;  // each ends with copies of the workspace's two guard bands

  bool is_lean_ = false;
  std::vector<Piece> input_pieces_;     // as they were before the run
  std::optional<Index> changed_input_;  // the first byte of an input's slot that the run changed
};

}  // namespace ulpfuzz
