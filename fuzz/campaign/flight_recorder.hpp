// Memory shared between a worker and its supervisor, in which each lane notes what it is running.
// It outlives the worker, so the supervisor can tell which cases a crash or a hang may be due to.
#pragma once

#include <memory>
#include <vector>

#include "core/files.hpp"
#include "fuzz/check/execution.hpp"

namespace ulpfuzz {

constexpr int kMostLanes = 64;

// Seconds on a clock that all processes share.
double monotonic_seconds();

class FlightRecorder {
  struct Slot;

 public:
  // The supervisor makes one, and the worker opens the descriptor that it inherits.
  FlightRecorder();
  explicit FlightRecorder(Descriptor memory);

  int descriptor() const { return memory_.get(); }

  // A lane's side, for the length of one case. A launch gets `deadline` seconds, and more if it is large.
  class Flight final : public Watch {
   public:
    Flight(FlightRecorder& recorder, int lane, std::string_view case_text, double deadline);
    Flight(const Flight&) = delete;
    Flight& operator=(const Flight&) = delete;

    // Not the destructor's work: a case that throws must stay on record.
    void land();

    void enter_target(Stage stage, double cost) override;
    void leave_target() override;

   private:
    Slot& slot_;
    double deadline_;
  };

  bool overdue() const;

  struct Suspect {
    std::string case_text;
    bool in_target;
    double allowed_seconds;
  };

  // For when the worker is dead. Those that were in the target's code come first, the earliest to enter
  // first.
  std::vector<Suspect> suspects() const;

 private:
  Descriptor memory_;
  std::shared_ptr<Slot[]> slots_;
};

}  // namespace ulpfuzz
