// Follows the work that one call queues on other streams than its own, and whether anything waits for it.
#pragma once

#include <map>
#include <optional>
#include <string>

namespace ulpfuzz {

class SideStreams {
 public:
  // Streams and events are only compared. Null stands for the host, and for any stream that the caller's
  // next work waits for anyway.
  using Stream = const void*;
  using Event = const void*;

  // `work` is a kernel's name, or says what else it is.
  void queue(Stream stream, const char* work);
  void record(Event event, Stream stream);
  void wait(Stream waiter, Event event);
  void synchronize(Stream stream);

  // Some work that the caller's next work does not wait for, if there is any.
  std::optional<std::string> unawaited() const;

 private:
  // For each stream, the count of its works that come before a point.
  using Counts = std::map<Stream, long long>;
  static void merge(Counts& counts, const Counts& others);

  std::map<Stream, Counts> of_streams_;
  std::map<Event, Counts> of_events_;
  std::map<Stream, std::string> last_work_;
};

}  // namespace ulpfuzz
