// Decides what is left out of the search for a while because workers die in it: a target's cases that have
// a known trigger, or else the whole target, which then rests.
// Times are seconds since the campaign began.
#pragma once

#include <map>
#include <set>
#include <string>

namespace ulpfuzz {

class Backoff {
 public:
  // Targets rest until restarts have cost no more than this share of the time.
  static constexpr double kShareForRestarts = 0.04;

  enum class Blame { suspected, crash, hang };

  // If every target keeps crashing, the campaign gives up once restarts have cost `patience` seconds.
  Backoff(const std::set<std::string>& targets, double patience);

  // A target is held out of the search while a crash that it may have caused is triaged.
  void hold(const std::string& target) { ++histories_.at(target).holds; }
  void release(const std::string& target) { --histories_.at(target).holds; }

  void note_search(const std::string& target, double seconds) { histories_.at(target).searched += seconds; }
  void note_death(const std::string& target, Blame blame, double cost, double now);

  // A death that needs one feature of its case is no reason to leave out the target's other cases. The
  // trigger is avoided for as long as the target would have rested, and is then tried again.
  void note_death_on(const std::string& target, const std::string& trigger, double cost, double now);
  std::map<std::string, std::set<std::string>> avoided(double now) const;  // by target

  // If every target is due to rest, only those that keep crashing do, and the others go on.
  std::set<std::string> resting(double now) const;

  // Whether it rests for a death that was shown to be its fault.
  bool is_dropped(const std::string& target, double now) const;

  bool has_given_up(double now) const;

 private:
  struct Avoidance {
    int deaths = 0;
    double until = 0;
  };

  struct History {
    int holds = 0;
    int quick_deaths = 0;  // in a row, each after little searching
    int strikes = 0;       // those of them that were its fault; a hang counts as several
    double searched = 0;   // since the last death
    double until = 0;
    std::map<std::string, Avoidance> triggers;
  };

  // Adds a restart's cost to the time lost, and returns when the resulting rest should end.
  double count_loss(double cost, int doublings, double now);
  bool is_hopeless(const History& history) const;

  std::map<std::string, History> histories_;
  double patience_;
  double lost_ = 0;
};

}  // namespace ulpfuzz
