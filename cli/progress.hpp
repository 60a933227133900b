// Says what a long command is doing: in one live line on a terminal, and elsewhere in a line now and then.
#pragma once

#include <string>

#include "cli/status_line.hpp"
#include "core/clock.hpp"

namespace ulpfuzz::cli {

// The live line goes when the object does.
class Progress {
 public:
  void set_step(std::string step) { step_ = std::move(step); }

  // Shows the step if a line is due. It is for `WorkerSettings::on_waiting`, and so is called often.
  void keep_waiting(std::string_view cause);

 private:
  StatusLine status_;
  std::string step_;
  double started_ = monotonic_seconds();
  double shown_after_ = 0;
};

}  // namespace ulpfuzz::cli
