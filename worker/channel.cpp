#include "worker/channel.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>

namespace ulpfuzz {

void Channel::send(const Json& message) {
  const std::string line = compact_text(message) + "\n";
  const std::scoped_lock lock(sending_);
  for (std::size_t sent = 0; sent < line.size();) {
    const ssize_t count = ::send(socket_.get(), line.data() + sent, line.size() - sent, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return;
    if (count > 0) sent += static_cast<std::size_t>(count);
  }
}

std::optional<std::string> Channel::receive(double seconds) {
  while (true) {
    if (const std::size_t end = received_.find('\n', searched_); end != std::string::npos) {
      std::string line = received_.substr(0, end);
      received_.erase(0, end + 1);
      searched_ = 0;
      return line;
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
