// Memory shared between a worker and its supervisor, in which each lane notes what it is running.
// It outlives the worker, so the supervisor can tell which cases a crash or a hang may be due to.
#pragma once

#include <memory>
#include <vector>

#include "core/clock.hpp"
#include "core/files.hpp"
#include "kernels/runtime/watchdog.hpp"

namespace ulpfuzz {

constexpr int kMostLanes = 64;

// The most bytes of a case's JSON that are recorded. The search never draws a longer case.
constexpr std::size_t kLongestInput = 8192;

// Further lanes for costly cases, which then hold up no batch of small ones. With few cores there are none,
// and a costly case gets them all.
constexpr int background_lanes_for(int lanes) { return lanes / 4; }

// The cases that a worker has begun, as JSON and in order. A long run keeps only its first and its latest.
struct CaseHistory {
  std::vector<std::string> cases;
  Index count = 0;  // with those that are left out
};

class CaseRecorder {
  struct Slot;
  struct Log;

 public:
  // The supervisor makes one, and the worker opens the descriptor that it inherits.
  CaseRecorder();
  explicit CaseRecorder(Descriptor memory);

  int descriptor() const { return memory_.get(); }

  // Records what one lane is running, and is the Watchdog of the thread that makes it. A call gets `deadline`
  // seconds, and more if it is large.
  class CurrentCase final : public Watchdog {
   public:
    CurrentCase(CaseRecorder& recorder, int lane, double deadline);
    CurrentCase(const CurrentCase&) = delete;
    CurrentCase& operator=(const CurrentCase&) = delete;
    ~CurrentCase() override;

    // Records the case. Later calls of `consider`, such as for one of its rows alone, do not replace it.
    void begin(std::string_view case_text);

    void consider(const Case& test_case) override;
    void enter_call(Index call) override;
    void note_guard_page(GuardPage page) override;
    void enter_target(Stage stage, double cost) override;
    void leave_target() override;
    void postpone(double deadlines) override;

   private:
    void note(std::string_view case_text);

    Slot& slot_;
    Log& log_;
    double deadline_;
    bool has_begun_ = false;
  };

  // Whether any call has missed its deadline. Time before `since` does not count.
  bool overdue(double since) const;

  // When the lane that has been longest in a target's code entered it; 0 if none is there.
  double earliest_entry() const;

  struct Suspect {
    std::string case_text;
    bool in_target;
    double allowed_seconds;
    Index call;                 // which call of a pipeline was running, from 1; else 0
    bool in_reference = false;  // it was running the reference of a user's op, and not the target
    bool is_overdue = false;
    bool is_stalled = false;  // its call has taken long enough to be a likely hang, though not yet overdue
    std::optional<GuardPage> guard_page = {};  // beside which its call had the operands
  };

  // The cases that were running. Those in the target's code come first, the earliest to enter first, and then
  // those in a reference. Time before `since` does not count towards a stall.
  std::vector<Suspect> suspects(double since = 0) const;

  // Whether a call has just asked for more time, as it does while it compiles.
  bool is_compiling() const;

  Index cases_begun() const;

  // The cases begun before the latest run of this one. A text may be damaged, if the worker was writing it.
  CaseHistory history_before(std::string_view case_text) const;

 private:
  Descriptor memory_;
  std::shared_ptr<Slot[]> slots_;
  Log* log_;  // in the same mapping, after the slots
};

}  // namespace ulpfuzz
