#include "cli/progress.hpp"

#include <algorithm>

#include "core/quantity.hpp"

namespace ulpfuzz::cli {
namespace {

constexpr double kSecondsBetweenLiveLines = 0.25;

// Lines that stay come further apart as the work goes on.
constexpr double kLeastSecondsBetweenKeptLines = 2;
constexpr double kShareOfTimeBetweenKeptLines = 0.1;

}  // namespace

void Progress::keep_waiting(std::string_view cause) {
  const double elapsed = monotonic_seconds() - started_;
  const double pause = status_.is_live() ? kSecondsBetweenLiveLines
                                         : std::max(kLeastSecondsBetweenKeptLines,
                                                    kShareOfTimeBetweenKeptLines * shown_after_);
  if (elapsed < shown_after_ + pause) return;
  shown_after_ = elapsed;
  const std::string line =
      fmt::format("[{}] {}{}{}", describe_duration(elapsed), step_, cause.empty() ? "" : "; ", cause);
  status_.is_live() ? status_.show(line) : fmt::print(stderr, "{}\n", line);
}

}  // namespace ulpfuzz::cli
