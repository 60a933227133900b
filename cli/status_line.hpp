// One line at the foot of a terminal, rewritten in place. Where stderr is no terminal it shows nothing.
#pragma once

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

namespace ulpfuzz::cli {

class StatusLine {
 public:
  StatusLine() = default;
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine() { clear(); }

  bool is_live() const { return is_live_; }

  void show(std::string_view text) {
    // A job in the background must not write over the prompt.
    if (!is_live_ || tcgetpgrp(STDERR_FILENO) != getpgrp()) return;
    constexpr std::size_t kUsualColumns = 80;
    winsize size{};
    const std::size_t columns =
        ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : kUsualColumns;
    // A line that wrapped could not be erased.
    fmt::print(stderr, "\r{}\x1b[K", text.substr(0, columns - 1));
    is_shown_ = true;
  }

  // Call this before printing anything else.
  void clear() {
    if (is_shown_) static_cast<void>(std::fputs("\r\x1b[K", stderr));
    is_shown_ = false;
  }

 private:
  static bool can_rewrite() {
    const char* terminal = std::getenv("TERM");  // NOLINT(concurrency-mt-unsafe): nothing sets a variable
    return isatty(STDERR_FILENO) == 1 && terminal != nullptr && std::string_view(terminal) != "dumb";
  }

  bool is_live_ = can_rewrite();
  bool is_shown_ = false;
};

}  // namespace ulpfuzz::cli
