// What the arenas share: each operand and the workspace lie between guard bands, which are filled with
// poison.
#pragma once

#include <optional>

#include "kernels/runtime/device.hpp"
#include "kernels/runtime/placement.hpp"

namespace ulpfuzz {

// The bytes that fill memory which holds no input, so that stray reads and writes show.
struct Poison {
  std::byte output;  // with its guard bands and the gaps between its elements
  std::byte workspace;
  std::byte padding;  // the guard bands and gaps of inputs
  std::byte shared;   // a GPU's shared memory, which keeps what the last kernel left there
};

// NaN in nearly every floating-point format. In the others and in integers, an element that is never written,
// or that takes in poison, shows by its difference between this run and the one with the next poison.
constexpr Poison kNanPoison{std::byte{0xff}, std::byte{0xff}, std::byte{0xff}, std::byte{0xff}};

// Large and finite in the usual formats, because max() may drop a NaN. The bytes differ so that a copy from
// one region to another shows.
constexpr Poison kFinitePoison{std::byte{0x7b}, std::byte{0x7a}, std::byte{0x79}, std::byte{0x77}};

// A write to memory that the target was not given for writing.
struct GuardViolation {
  static constexpr int kWorkspace = -1;
  enum class Place { before, inside, after };

  int operand;
  Place place;
  Index distance;  // bytes before the start, from the start, or past the end
};

// An arena keeps two results, so that one run can be compared with another.
enum RunResult { kFirstRun, kLaterRun };

constexpr Index aligned(Index bytes) { return ceil_div(bytes, kBaseAlignment) * kBaseAlignment; }

// Where one operand and its guard bands lie, in bytes from the start of an arena.
struct Slot {
  Placement placement;
  Index begin;  // of the guard band in front
  Index data;
  Index data_end;
  Index end;

  GuardViolation stray_write_at(int operand, Index byte) const;
};

// An input that an output overwrites gets the slot of an operand that is updated in place, and that output's
// is the empty one of an absent operand.
std::vector<Slot> make_slots(const Placements& placements);

// Memory that only grows.
class Buffer {
 public:
  void reserve(Index bytes, Queue& queue, Memory (Queue::*allocate)(Index));
  std::byte* get() const { return memory_.get(); }

 private:
  Memory memory_;
  Index capacity_ = -1;
};

class GuardedWorkspace {
 public:
  static constexpr Index kGuardBytes = 2048;  // of the two bands together

  void reserve(Index bytes, Queue& queue);

  // Null if it has no bytes.
  std::byte* get() const { return bytes_ > 0 ? buffer_.get() + kGuard : nullptr; }

  Transfer poisoning(std::byte value) const;

  // `first`, and then copies of the two guard bands, side by side.
  Transfers with_guards_copied(const Transfer& first, std::byte* to) const;
  std::optional<GuardViolation> find_stray_write(const std::byte* guards, std::byte poison) const;

 private:
  static constexpr Index kGuard = kGuardBytes / 2;

  Buffer buffer_;
  Index bytes_ = 0;
};

}  // namespace ulpfuzz
