// The socket between a supervisor and a worker: one JSON object on each line, whose "type" says what it is.
//
//   to a worker:    search (a whole job), advice (during one), check (one case), probe (many), profile,
//                   repro (a case and its violation), describe (its GPU)
//   from a worker:  progress, suspect, taking (a given file), done, outcome, profile, repro, gpu,
//                   and as its last words fault (of the device), starved (of memory) or error
#pragma once

#include <mutex>
#include <optional>

#include "core/files.hpp"
#include "core/json.hpp"

namespace ulpfuzz {

// The descriptors that a worker inherits.
constexpr int kWorkerChannel = 3;
constexpr int kWorkerRecorder = 4;

class Channel {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  // Any thread may send. A message to a dead process is dropped: `closed` tells the reader of the death.
  void send(const Json& message);

  // The next message's text, if one comes within about `seconds`.
  std::optional<std::string> receive(double seconds);

  bool closed() const { return closed_; }

 private:
  Descriptor socket_;
  std::mutex sending_;
  std::string received_;
  std::size_t searched_ = 0;  // `received_` has no line end before this
  bool closed_ = false;
};

}  // namespace ulpfuzz
