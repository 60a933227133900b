#include "kernels/runtime/side_streams.hpp"

#include <algorithm>

namespace ulpfuzz {

void SideStreams::merge(Counts& counts, const Counts& others) {
  for (const auto& [stream, count] : others) counts[stream] = std::max(counts[stream], count);
}

void SideStreams::queue(Stream stream, const char* work) {
  if (stream == nullptr) return;
  ++of_streams_[stream][stream];
  last_work_[stream] = work;
}

void SideStreams::record(Event event, Stream stream) {
  if (!last_work_.empty()) of_events_[event] = of_streams_[stream];
}

void SideStreams::wait(Stream waiter, Event event) {
  if (const auto found = of_events_.find(event); found != of_events_.end())
    merge(of_streams_[waiter], found->second);
}

void SideStreams::synchronize(Stream stream) {
  if (!last_work_.empty()) merge(of_streams_[nullptr], of_streams_[stream]);
}

std::optional<std::string> SideStreams::unawaited() const {
  Counts awaited = of_streams_.contains(nullptr) ? of_streams_.at(nullptr) : Counts{};
  for (const auto& [stream, work] : last_work_) {
    if (awaited[stream] < of_streams_.at(stream).at(stream)) return work;
  }
  return std::nullopt;
}

}  // namespace ulpfuzz
