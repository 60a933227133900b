// What an op gives the screen, which works out its true values and budgets where the tensors are.
//
// An op's screen is a class whose members are all ULPFUZZ_PORTABLE:
//   using Constants = ...;   plain data, made on the host
//   Screened(const Constants&, const PlainCase&, ScreenTables&, int variant);
//   Expected<double> expect(int operand, Index position) const;
// Its constructor adds a table for whatever many elements share, such as a row's sum. Every thread constructs
// its own object in every pass: one pass to fill each table, and a last one to judge the elements.
#pragma once

#include <typeindex>

#include "reference/op/plain_case.hpp"

namespace ulpfuzz {

struct ScreenProgram {
  template <class Screened>
  static ScreenProgram of(const typename Screened::Constants& constants, int variant = 0) {
    static_assert(std::is_trivially_copyable_v<typename Screened::Constants>);
    const auto bytes = std::as_bytes(std::span(&constants, 1));
    return {typeid(Screened), {bytes.begin(), bytes.end()}, variant};
  }

  std::type_index type;
  std::vector<std::byte> constants;
  int variant;
};

// What a program needs for one case. The host finds it by constructing the program's object in no pass.
struct ScreenPlan {
  struct Table {
    Index threads;
    bool in_blocks;  // its threads work together, in blocks of kScreenBlock
  };

  static constexpr int kMostTables = 32;

  std::array<Table, kMostTables> tables{};
  int table_count = 0;
  Index bytes = 0;
  Index serial_terms = 0;  // the most that one thread works through, added over the passes
};

constexpr int kScreenBlock = 256;

// For a thread that works through a table in order, and would otherwise wait for each load in turn. The entry
// may lie past the table's end.
template <class Entry>
ULPFUZZ_PORTABLE void prefetch([[maybe_unused]] const Entry* entries, [[maybe_unused]] Index number) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L1 [%0];" ::"l"(__cvta_generic_to_global(entries + number)));
#endif
}

constexpr Index kPrefetchDistance = 8;

class ScreenTables {
 public:
  static constexpr int kJudging = -1;

  // This thread fills the groups `thread`, `thread + threads`, ... of table number `pass`. `in_blocks` is the
  // plan's for that table. Where it is a constant, a kernel has the code and the registers of one kind only.
  ULPFUZZ_PORTABLE ScreenTables(std::byte* memory, int pass, bool in_blocks, Index thread, Index threads)
      : memory_(memory), pass_(pass), in_blocks_(in_blocks), thread_(thread), threads_(threads) {}

  ULPFUZZ_PORTABLE explicit ScreenTables(ScreenPlan& plan) : plan_(&plan) {}

  // `size` entries in `count` groups. fill(group, entries) writes those of one group, wherever they lie.
  // `length` is the terms behind one group.
  template <class Entry, class Fill>
  ULPFUZZ_PORTABLE const Entry* add_scattered(Index size, Index count, Index length, Fill fill) {
    return add_table<Entry>(size, {count, false}, length, [&](Entry* entries) {
      for (Index group = thread_; group < count; group += threads_) fill(group, entries);
    });
  }

  // Each group has `width` entries side by side, and `fill` gets the first of them.
  template <class Entry, class Fill>
  ULPFUZZ_PORTABLE const Entry* add(Index count, Index width, Index length, Fill fill) {
    return add_scattered<Entry>(count * width, count, length,
                                [&](Index group, Entry* entries) { fill(group, entries + group * width); });
  }

  // One entry for each group.
  template <class Summarise>
  ULPFUZZ_PORTABLE auto add(Index count, Index length, Summarise summarise) {
    using Entry = decltype(summarise(Index{}));
    return add<Entry>(count, 1, length, [&](Index group, Entry* entry) { *entry = summarise(group); });
  }

  // `size` entries in `count` parts. All the threads of a block call fill(part, thread in the block,
  // entries).
  template <class Entry, class Fill>
  ULPFUZZ_PORTABLE const Entry* add_in_blocks(Index size, Index count, Index length, Fill fill) {
    return add_table<Entry>(size, {count * kScreenBlock, true}, length, [&](Entry* entries) {
      for (Index part = thread_ / kScreenBlock; part < count; part += threads_ / kScreenBlock)
        fill(part, static_cast<int>(thread_ % kScreenBlock), entries);
    });
  }

  // Says that `expect` itself works through so many terms.
  ULPFUZZ_PORTABLE void note_terms(Index length) {
    if (plan_ != nullptr) plan_->serial_terms += length;
  }

 private:
  template <class Entry, class Fill>
  ULPFUZZ_PORTABLE const Entry* add_table(Index size, ScreenPlan::Table table, Index length, Fill fill) {
    constexpr Index kAlignment = 256;
    const Index start = used_;
    used_ += ceil_div(size * Index{sizeof(Entry)}, kAlignment) * kAlignment;
    if (plan_ != nullptr) {
      plan_->tables[plan_->table_count++] = table;
      plan_->bytes = used_;
      note_terms(size > 0 ? length : 0);
      return nullptr;
    }
    auto* entries = reinterpret_cast<Entry*>(memory_ + start);
    if (number_++ == pass_ && table.in_blocks == in_blocks_) fill(entries);
    return entries;
  }

  std::byte* memory_ = nullptr;
  int pass_ = kJudging;
  bool in_blocks_ = false;
  Index thread_ = 0;
  Index threads_ = 1;
  ScreenPlan* plan_ = nullptr;
  Index used_ = 0;
  int number_ = 0;
};

}  // namespace ulpfuzz
