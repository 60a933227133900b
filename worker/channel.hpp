// The socket between a supervisor and a worker. Each line on it is one message, as JSON.
#pragma once

#include <mutex>
#include <optional>

#include "core/files.hpp"
#include "core/json.hpp"
#include "worker/message.hpp"

namespace ulpfuzz {

// The descriptors that a worker inherits.
constexpr int kWorkerChannel = 3;
constexpr int kWorkerRecorder = 4;

class Channel {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  // Any thread may send. A message to a dead process is dropped: `closed` tells the reader of the death.
  template <class Type>
  void send(const Type& message) {
    send_line(compact_text(Json{{"name", kMessageName<Type>}, {"fields", FieldWriter::object_of(message)}}));
  }

  // The next message, if one comes within about `seconds`. Throws EnvironmentError for a damaged one.
  std::optional<Message> receive(double seconds);
  bool closed() const { return closed_; }

 private:
  void send_line(std::string line);

  Descriptor socket_;
  std::mutex sending_;
  std::string received_;
  std::size_t searched_ = 0;  // `received_` has no line end before this
  bool closed_ = false;
};

}  // namespace ulpfuzz
