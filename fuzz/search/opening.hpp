// Gives the targets' opening cases their turns among a search's random ones.
#pragma once

#include <functional>
#include <map>

#include "fuzz/search/opening_plan.hpp"

namespace ulpfuzz {

class OpeningSchedule {
 public:
  struct Settings {
    std::uint64_t seed = 0;
    double runs = HUGE_VAL;          // that the search has for each target
    double core_seconds = HUGE_VAL;  // also for each target
    bool has_time_limit = false;
    bool heeds_clock = false;            // false with --runs, where a seed must repeat
    std::map<std::string, Index> taken;  // by earlier workers, for each target
  };

  // What the search has spent so far, this schedule's turns included. Seconds are the clock's or the model's.
  struct Spent {
    double seconds = 0;
    Index runs = 0;
  };

  // Cases that can run side by side, or one costly case. There may be none.
  struct Turn {
    const Harness* harness;
    std::vector<Case> cases;
    Index taken;  // how many steps of the target's plan are done, these included
  };

  OpeningSchedule(const std::vector<const Harness*>& harnesses, Settings settings);

  // `room` gives the most cases that a target may have now, which is 0 if it rests.
  std::optional<Turn> take_turn(const Spent& by_search, const std::function<Index(const Harness&)>& room);

  // The cases of the target's next steps, but for those that an earlier call gave.
  std::vector<Case> look_ahead(const Harness& harness, Index steps);

  void charge(double seconds) { seconds_spent_ += seconds; }

 private:
  struct Entry {
    const Harness* harness;
    Index taken_before = 0;  // by earlier workers
    Index taken = 0;
    Index looked_at = 0;
    std::optional<OpeningPlan> plan;  // made at the first turn, so that many targets do not delay the start

    double rounds_done() const;
  };

  bool is_due(const Entry& entry, const Spent& by_search) const;

  Settings settings_;
  std::vector<Entry> entries_;
  double seconds_spent_ = 0;
};

}  // namespace ulpfuzz
