// What a formula works out once for each row, channel or head, and uses for many elements.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "core/parallel.hpp"
#include "core/vectors.hpp"
#include "reference/bounds/formula/math.hpp"
#include "reference/op/screen_program.hpp"

namespace ulpfuzz {

template <class Math, class Body>
void run_formula(const Body& body) {
  if constexpr (Math::kIsHot) {
    with_wide_vectors<Vectors::avx2>(body);
  } else {
    body();
  }
}

template <class Math, class Summary>
class PerGroup {
 public:
  // Shorter groups are summarised as they are met, so that memory stays a small part of the tensors'.
  static constexpr Index kShortestKept = 64;

  // `length` is the terms behind one summary. With `keeps`, even short groups are stored, for callers that
  // ask for them in no order.
  template <class Summarise>
  PerGroup(ScreenTables& /*tables*/, Index count, Index length, Summarise summarise, bool keeps = false)
      : summarise_([summarise](Index group) {
          Summary summary;
          run_formula<Math>([&] { summary = summarise(group); });
          return summary;
        }) {
    if (Math::kIsPrecise || (!keeps && length < kShortestKept)) return;
    kept_.resize(static_cast<std::size_t>(count));
    parallel_for(count, 1 + kTermsPerPiece / (length + 1), [&](Index first, Index groups) {
      for (Index group = first; group < first + groups; ++group) kept_[group] = summarise_(group);
    });
  }

  // Valid until this thread asks for another summary of this type.
  const Summary& operator[](Index group) const {
    if constexpr (Math::kIsPrecise) {
      const std::scoped_lock lock(mutex_);
      const auto known = decided_.find(group);
      return known != decided_.end() ? known->second : decided_[group] = summarise_(group);
    } else {
      if (!kept_.empty()) return kept_[group];
      return latest(group);
    }
  }

 private:
  [[gnu::noinline]] const Summary& latest(Index group) const {
    thread_local std::pair<std::pair<Index, Index>, Summary> known{{-1, -1}, {}};
    auto& [key, summary] = known;
    if (key != std::pair(id_, group)) summary = summarise_(group);
    key = {id_, group};
    return summary;
  }

  static constexpr Index kTermsPerPiece = 1 << 14;
  inline static std::atomic<Index> instances_ = 0;

  Index id_ = instances_++;
  std::function<Summary(Index)> summarise_;
  std::vector<Summary> kept_;
  mutable std::mutex mutex_;
  mutable std::map<Index, Summary> decided_;
};

template <class Summary>
class PerGroup<ScreenMath, Summary> {
 public:
  template <class Summarise>
  ULPFUZZ_PORTABLE PerGroup(ScreenTables& tables, Index count, Index length, Summarise summarise,
                            bool /*keeps*/ = false)
      : summaries_(tables.add(count, length, summarise)) {}

  ULPFUZZ_PORTABLE const Summary& operator[](Index group) const { return summaries_[group]; }

 private:
  const Summary* summaries_;
};

// Up to `width` entries for each group, which list(group, put) gives to `put` in order. Unless it `keeps`
// them, the host lists a group each time that it comes to it.
template <class Math, class Entry>
class ListPerGroup {
 public:
  template <class List>
  ListPerGroup(ScreenTables& tables, Index count, Index /*width*/, Index length, List list, bool keeps)
      : lists_(tables, count, keeps ? length : 0, [list](Index group) {
          std::vector<Entry> entries;
          list(group, [&](const Entry& entry) { entries.push_back(entry); });
          return entries;
        }) {}

  const Entry* operator[](Index group) const { return lists_[group].data(); }

 private:
  PerGroup<Math, std::vector<Entry>> lists_;
};

template <class Entry>
class ListPerGroup<ScreenMath, Entry> {
 public:
  template <class List>
  ULPFUZZ_PORTABLE ListPerGroup(ScreenTables& tables, Index count, Index width, Index length, List list,
                                bool /*keeps*/)
      : width_(width), entries_(tables.add<Entry>(count, width, length, [&](Index group, Entry* next) {
          list(group, [&](const Entry& entry) { *next++ = entry; });
        })) {}

  ULPFUZZ_PORTABLE const Entry* operator[](Index group) const { return entries_ + group * width_; }

 private:
  Index width_;
  const Entry* entries_;
};

}  // namespace ulpfuzz
