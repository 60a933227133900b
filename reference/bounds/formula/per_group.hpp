// What a formula works out once for each row, channel or head, and uses for many elements.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "core/parallel.hpp"
#include "core/vectors.hpp"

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
  PerGroup(Index count, Index length, Summarise summarise, bool keeps = false)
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

}  // namespace ulpfuzz
