#include "worker/channel.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>

namespace ulpfuzz {

void Channel::send_line(std::string line) {
  line += '\n';
  const std::scoped_lock lock(sending_);
  for (std::size_t sent = 0; sent < line.size();) {
    const ssize_t count = ::send(socket_.get(), line.data() + sent, line.size() - sent, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return;
    if (count > 0) sent += static_cast<std::size_t>(count);
  }
}

std::optional<Message> Channel::receive(double seconds) {
  while (true) {
    if (const std::size_t end = received_.find('\n', searched_); end != std::string::npos) {
      Json json = Json::parse(std::string_view(received_).substr(0, end), nullptr, false);
      received_.erase(0, end + 1);
      searched_ = 0;
      // A target's stray write can damage a message, and then its worker is of no more use.
      if (!json.contains("fields") || !json["name"].is_string())
        throw EnvironmentError("a worker sent a damaged message");
      return Message{json["name"], std::move(json["fields"])};
    }
    searched_ = received_.size();
    pollfd waiting{socket_.get(), POLLIN, 0};
    if (closed_ || poll(&waiting, 1, static_cast<int>(seconds * 1000)) <= 0) return std::nullopt;
    std::array<char, 16384> chunk{};
    const ssize_t count = recv(socket_.get(), chunk.data(), chunk.size(), 0);
    if (count > 0) received_.append(chunk.data(), static_cast<std::size_t>(count));
    closed_ = count == 0 || (count < 0 && errno != EINTR);
  }
}

}  // namespace ulpfuzz
